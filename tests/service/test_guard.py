import json
import re
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from armor_async.cli.serve import serve as serve_command
from armor_async.errors import ConfigError
from armor_async.service.options import token_for
from tests.service.support import openrlhf, refusal, rows

JSON = {"content-type": "application/json"}
TOKEN = "s3cret+token/=="


def test_a_web_page_or_a_bad_body_spends_nothing(sim, serve):
    client = serve("--max-body-mb", 0.01)
    body = json.dumps({"queries": rows(1)})
    for headers, expected in [
        (JSON | {"origin": "https://page.example"}, (403, "web_page")),
        (JSON | {"origin": "null"}, (403, "web_page")),
        (JSON | {"sec-fetch-site": "cross-site"}, (403, "web_page")),
        (JSON | {"host": "page.example:8400"}, (403, "bad_host")),
        (JSON | {"host": "localhost.page.example"}, (403, "bad_host")),
        ({"content-type": "text/plain"}, (415, "not_json")),
        ({}, (415, "not_json")),
    ]:
        assert refusal(client.post("/v1/rubrics", content=body, headers=headers)) == expected
    assert refusal(client.get("/v1/rubrics", headers={"host": "page.example"})) == (403, "bad_host")
    padded = body.encode() + b" " * 20_000
    for content in (padded, iter([padded[:8000], padded[8000:16_000], padded[16_000:]])):
        assert refusal(client.post("/v1/rubrics", content=content, headers=JSON)) == (413, "too_large")
    for content in (b"", b"{", b"\xff\xfe\x00", b"[" * 9000, b'{"queries": 1}', rb'{"queries": [], "\ud800": 1}'):
        assert refusal(client.post("/v1/rubrics", content=content, headers=JSON))[1] == "bad_request"
    assert sim.stats()["requests"] == 0
    assert client.get("/health", headers={"host": "localhost:1"}).json() == {"status": "ok"}


def test_the_docs_need_no_token_and_no_other_host(serve):
    client = serve("--token", TOKEN)
    page = client.get("/", follow_redirects=True)
    assert "default-src 'self'" in page.headers["content-security-policy"]
    links = re.findall(r'(?:href|src)="(.*?)"', page.text)
    assert len(links) == 3
    assert all(link.startswith("/docs/") and client.get(link).status_code == 200 for link in links)
    assert client.get("/openapi.json").json()["paths"]["/v1/score"]["post"]["security"] == [{"bearer": []}]


def test_the_token_is_needed_and_never_written(sim, serve):
    Path("token").write_text(f"{TOKEN}\n")
    client = serve("--token-file", "token")
    bearer = {"authorization": f"Bearer {TOKEN}", "host": "rewards.example"}
    for path in ("/v1/rubrics", "/v1/status", "/metrics"):
        assert client.get(path, headers=bearer).status_code == 200
        assert refusal(client.get(f"{path}?token={TOKEN}")) == (401, "bad_token")
    for wrong in ("", "?token=", f"?token={TOKEN}x", "?token=%ff%C3%A9"):
        assert refusal(client.post(f"/get_reward{wrong}", json=openrlhf("A."))) == (401, "bad_token")
    assert sim.stats()["requests"] == 0
    assert client.post(f"/get_reward?token={TOKEN}", json=openrlhf("A.")).status_code == 200
    assert client.post(f"/get_reward?token={TOKEN}", json={}).status_code == 422
    assert client.get(f"/{TOKEN}", headers=bearer).status_code == 404
    assert client.get("/health").status_code == 200
    assert "s3cret" not in client.get("/metrics", headers=bearer).text
    client.process.terminate()
    client.process.wait()
    assert not [path for path in (client.log, *Path("out").iterdir()) if b"s3cret" in path.read_bytes()]


def test_only_loopback_goes_without_a_token(monkeypatch):
    assert [token_for(host, None, None) for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    for host in ("0.0.0.0", "::", "rewards.example"):
        with pytest.raises(ConfigError, match="needs a token"):
            token_for(host, None, None)
    Path("empty").touch()
    with pytest.raises(ConfigError, match="not empty"):
        token_for("0.0.0.0", None, Path("empty"))
    monkeypatch.setenv("ARMOR_TOKEN", TOKEN)
    assert token_for("0.0.0.0", None, None) == TOKEN


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    with pytest.raises(ConfigError, match=r'pip install ".\[serve\]"'):
        serve_command(["--out", "out"], standalone_mode=False)


def test_the_service_hangs_up_on_a_stranger_s_endless_headers(serve):
    url = serve("--token", "key").base_url
    with socket.create_connection((url.host, url.port), timeout=8) as stranger, suppress(ConnectionError):
        stranger.sendall(b"GET /health HTTP/1.1\r\nX-Filler: " + b"a" * 40_000)
        assert stranger.recv(1) == b""
