"""The vendors' libraries get invented credentials from a token service on loopback, and can reach nothing else."""

import asyncio
import json
import os
import socket
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote

import anthropic
import google.auth
import httpx2
import pytest
from azure.identity import DefaultAzureCredential, get_bearer_token_provider
from botocore.session import Session
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google import genai
from google.oauth2.credentials import Credentials
from openai import OpenAI
from openai.providers import bedrock

from armor_async.errors import ConfigError
from armor_async.models.call import Status
from armor_async.models.providers import Sampling
from armor_async.settings import provider_environment
from benchmarks.simulator.catalog import KEYS
from tests.providers.support import KEY, LUNA, TEXT, call, chat, endpoint, request_for, scripted
from tests.providers.test_corrections import GOOD
from tests.support import ROOT, rubrics_in, status_of

AZURE = "azure:mine@https://acme.openai.azure.com"
VERTEX, CLAUDE = "vertex:gemini-3.1-flash-lite", "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0"
AWS_KEYS = {"AWS_ACCESS_KEY_ID": "AKIAINVENTED", "AWS_SECRET_ACCESS_KEY": "invented-secret", "AWS_REGION": "eu-west-1"}


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    probes_off = {
        name: os.environ[name] for name in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK", "AZURE_TOKEN_CREDENTIALS")
    }
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), **probes_off})
    look_up, others = socket.getaddrinfo, []

    def only_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            others.append(host)
            raise OSError(f"{host} is not this machine")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    yield
    assert not others


class TokenService(BaseHTTPRequestHandler):
    """OAuth for Google and Entra, and STS for AWS. Each token is new."""

    def do_POST(self):
        server = self.server
        server.asked.append(parse_qs(self.rfile.read(int(self.headers["content-length"])).decode()))
        token = server.token or f"invented-token-{len(server.asked)}"
        body = json.dumps({"access_token": token, "expires_in": 3600, "token_type": "Bearer"})
        if "Action" in server.asked[-1]:
            expiry = datetime.fromtimestamp(time.time() + server.aws_lifetime, UTC).isoformat()
            fields = {"AccessKeyId": "ASIA1", "SecretAccessKey": "s", "SessionToken": token, "Expiration": expiry}
            body = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
            for tag in ("Credentials", "AssumeRoleWithWebIdentityResult", "AssumeRoleWithWebIdentityResponse"):
                body = f"<{tag}>{body}</{tag}>"
        self.send_response(400 if server.down else 200)
        self.end_headers()
        self.wfile.write(b'{"error": "invalid_request"}' if server.down else body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def tokens(tls, tmp_path):
    """The service. Its `env` points all three libraries at it."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), TokenService)
    server.socket = tls[0].wrap_socket(server.socket, server_side=True)
    server.asked, server.down, server.token, server.aws_lifetime = [], False, None, 3600
    url = f"https://127.0.0.1:{server.server_port}"
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "acme", "client_email": "a@acme.test", "token_uri": url}
    (tmp_path / "account.json").write_text(json.dumps(account | {"private_key": pem.decode()}))
    (tmp_path / "identity").write_text("invented-identity")
    os.environ |= {"REQUESTS_CA_BUNDLE": tls[1], "AWS_CA_BUNDLE": tls[1], "AWS_ENDPOINT_URL_STS": url}
    server.env = {
        "GOOGLE_APPLICATION_CREDENTIALS": "account.json",
        "AZURE_AUTHORITY_HOST": url,
        **dict.fromkeys(("AZURE_TENANT_ID", "AZURE_CLIENT_ID"), "invented"),
        **dict.fromkeys(("AZURE_FEDERATED_TOKEN_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"), "identity"),
        "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/invented",
        "AWS_REGION": "eu-west-1",
    }
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def later(monkeypatch):
    """Moves our clock on."""

    def move(seconds):
        for module in ("server", "credentials", "clouds"):
            monkeypatch.setattr(f"armor_async.models.providers.{module}.time", lambda: time.time() + seconds)

    return move


def guarded(spec, tokens):
    """An endpoint whose server takes any token but the `revoked`. Also the tokens that it was sent."""
    seen, revoked = [], set()

    def answer(_, request):
        token = request.headers.get("x-amz-security-token") or request.headers["authorization"]
        seen.append(int(token.rpartition("invented-token-")[2]))
        return (403 if spec == CLAUDE else 401, f"{token} has expired") if seen[-1] in revoked else GOOD

    return scripted(spec, answer, env=tokens.env)[0], seen, revoked


@pytest.mark.parametrize("spec", [VERTEX, AZURE, CLAUDE])
async def test_a_token_is_renewed_before_it_expires(spec, tokens, later):
    tokens.aws_lifetime = 50  # botocore has its own clock, by which these are always about to expire
    model, seen, _ = guarded(spec, tokens)
    assert not tokens.asked
    await model.start()
    first = len(tokens.asked)
    for seconds in (0, 30, 3500):
        later(seconds)
        assert (await model.send(call(), Sampling())).text == TEXT
    assert seen == [first, first, first + 1]
    if spec == AZURE:
        assert tokens.asked[0]["scope"] == ["https://cognitiveservices.azure.com/.default"]


@pytest.mark.parametrize("spec", [VERTEX, AZURE, CLAUDE])
async def test_calls_rejected_together_share_one_renewal(spec, tokens):
    model, _, revoked = guarded(spec, tokens)
    await model.start()
    revoked.add(1)
    attempts = await asyncio.gather(*[model.send(call(), Sampling()) for _ in range(20)])
    assert ({attempt.text for attempt in attempts}, len(tokens.asked)) == ({TEXT}, 2)
    revoked |= {2, 3}
    attempt = await model.send(call(), Sampling())
    assert attempt.status is Status.MISCONFIGURED
    assert "invented-token" not in attempt.detail


@pytest.mark.parametrize("spec", [VERTEX, AZURE, CLAUDE])
async def test_a_token_service_that_is_down_is_waited_out(spec, tokens, later):
    model, _, revoked = guarded(spec, tokens)
    await model.start()
    tokens.down = True
    later(3500)
    assert (await model.send(call(), Sampling())).text == TEXT
    revoked.add(1)
    assert (await model.send(call(), Sampling())).status is Status.UNREACHABLE
    with pytest.raises(ConfigError, match="cannot get your"):
        await guarded(spec, tokens)[0].start()
    tokens.down = False
    later(3510)
    assert (await model.send(call(), Sampling())).text == TEXT


@pytest.mark.parametrize(
    ("spec", "maker"),
    [
        (VERTEX, "gemini"),
        ("vertex:claude-haiku-5-5", "anthropic"),
        ("azure:gpt-6-luna", "openai"),
        ("bedrock:global.anthropic.claude-haiku-5-5", "anthropic"),
    ],
)
def test_a_capped_run_on_each_cloud(spec, maker, tokens, sim, armor, queries):
    tokens.token = KEYS[maker]  # the simulator checks no signature, so Bedrock gets an API key
    env = os.environ | tokens.env | {"AWS_BEARER_TOKEN_BEDROCK": KEYS[maker], "PYTHONPATH": str(ROOT)}
    done = armor("run", queries(2), "--out", "out", "--model", f"{spec}@{sim.url}", "--max-cost", 5, env=env)
    assert done.returncode == 0, done.stderr
    assert len(rubrics_in("out")) == 2
    assert status_of("out")["spend"]["cost_usd"] > 0


def sent_by(make_call, library=httpx2):
    requests = []
    transport = library.MockTransport(lambda request: requests.append(request) or library.Response(200, json=GOOD))
    make_call(library.Client(transport=transport))
    return requests[0]


@pytest.mark.parametrize("region", ["global", "eu", "us-central1"])
async def test_vertex_requests_equal_the_sdks(region, tokens):
    env = tokens.env | {"GOOGLE_CLOUD_LOCATION": region}
    ours = await request_for(VERTEX, env=env)
    theirs = sent_by(
        lambda http: genai.Client(
            vertexai=True,
            project="acme",
            location=region,
            credentials=Credentials("invented-token-1"),
            http_options={"httpx_client": http, "api_version": "v1"},
        )._api_client.request("post", "publishers/google/models/gemini-3.1-flash-lite:generateContent", {})
    )
    assert (str(ours.url), ours.headers["authorization"]) == (str(theirs.url), theirs.headers["authorization"])
    assert google.auth.jwt.decode(tokens.asked[0]["assertion"][0], verify=False)["scope"].endswith("/cloud-platform")

    ours = await request_for("vertex:claude-haiku-4-5@20251001", env=env)
    body = json.loads(ours.content)
    fields = {name: value for name, value in body.items() if name != "anthropic_version"}
    theirs = sent_by(
        lambda http: anthropic.AnthropicVertex(
            region=region, project_id="acme", access_token="t", http_client=http
        ).messages.create(model="claude-haiku-4-5@20251001", **fields)
    )
    assert (str(ours.url), body) == (str(theirs.url), json.loads(theirs.content))


@pytest.mark.parametrize(
    "model", [CLAUDE.partition(":")[2], "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/ab12"]
)
async def test_bedrock_requests_and_signatures_equal_the_sdks(model, monkeypatch):
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2027, 1, 2))
    ours = await request_for(f"bedrock:{model}", env=AWS_KEYS | {"AWS_SESSION_TOKEN": "invented"})
    body = json.loads(ours.content)
    fields = {name: value for name, value in body.items() if name != "anthropic_version"}
    theirs = sent_by(lambda http: anthropic.AnthropicBedrock(http_client=http).messages.create(model=model, **fields))
    assert (unquote(str(ours.url)), body) == (unquote(str(theirs.url)), json.loads(theirs.content))

    class Unsent(Exception):
        pass

    def keep(request, **_):
        raise Unsent(request)

    client = Session().create_client("bedrock-runtime", "eu-west-1")
    client.meta.events.register("before-send", keep)
    with pytest.raises(Unsent) as unsent:
        client.invoke_model(modelId=model, body=ours.content)
    signed = unsent.value.args[0]
    assert (str(ours.url), ours.headers["authorization"]) == (signed.url, signed.headers["Authorization"].decode())


async def test_other_models_on_bedrock_and_its_api_key():
    env = {"AWS_BEARER_TOKEN_BEDROCK": KEY, "AWS_REGION": "eu-west-1"}
    ours = await request_for("bedrock:openai.gpt-oss-120b-1:0", env=env)
    provider = bedrock(region="eu-west-1", api_key=KEY, endpoint="runtime")
    theirs = sent_by(
        lambda http: OpenAI(provider=provider, http_client=http).chat.completions.create(**json.loads(ours.content))
    )
    assert (str(ours.url), ours.headers["authorization"]) == (str(theirs.url), theirs.headers["authorization"])


async def test_an_entra_request_equals_the_sdks(tokens):
    tokens.token = "invented-token"
    ours = await request_for(AZURE, env=tokens.env)
    with DefaultAzureCredential() as chain:
        token = get_bearer_token_provider(chain, "https://cognitiveservices.azure.com/.default")
        theirs = sent_by(
            lambda http: OpenAI(
                base_url="https://acme.openai.azure.com/openai/v1/", api_key=token, http_client=http
            ).chat.completions.create(**json.loads(ours.content))
        )
    assert (str(ours.url), ours.headers["authorization"]) == (str(theirs.url), theirs.headers["authorization"])
    assert "api-key" not in ours.headers


async def test_a_replica_in_another_region_is_signed_for_it():
    request = await request_for(f"{CLAUDE}@https://bedrock-runtime.us-east-2.amazonaws.com", env=AWS_KEYS)
    assert "/us-east-2/bedrock/aws4_request" in request.headers["authorization"]


@pytest.mark.parametrize(
    ("spec", "env", "remedy"),
    [
        (f"{CLAUDE}@https://bedrock-runtime.s3.amazonaws.com", AWS_KEYS, "not that provider's address"),
        (f"{VERTEX}@https://storage.googleapis.com", {}, "not that provider's address"),
        ("azure:mine@https://other.test", {}, "not that provider's address"),
        (VERTEX, {"GOOGLE_CLOUD_LOCATION": "other.test/"}, "GOOGLE_CLOUD_LOCATION"),
        (CLAUDE, {}, "AWS_REGION"),
    ],
)
def test_cloud_credentials_go_to_their_own_service_alone(spec, env, remedy):
    with pytest.raises(ConfigError, match=remedy):
        endpoint(spec, env=env)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("armor_async.models.providers.clouds.Azure.library", "not_installed")
    with pytest.raises(ConfigError, match=r"\[azure\].*AZURE_OPENAI_API_KEY"):
        endpoint(AZURE, env={})


@pytest.mark.parametrize(("variables", "status"), [({}, Status.OK), ({"OPENAI_API_KEY": "own"}, Status.MISCONFIGURED)])
async def test_a_key_file_is_read_again_after_a_401(variables, status, tmp_path):
    (tmp_path / "key").write_text("old-key\n")
    os.environ |= {"OPENAI_API_KEY_FILE": "key", **variables}

    def answer(_, request):
        return chat() if request.headers["authorization"] == "Bearer new-key" else (401, "Incorrect API key")

    model, _ = scripted(LUNA, answer, env=provider_environment())
    assert (await model.send(call(), Sampling())).status is Status.MISCONFIGURED
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfnew-key\r\n")
    assert (await model.send(call(), Sampling())).status is status
