import json
import threading
import time
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from armor_async import ConfigError, OutOfBudget, Scorer
from tests.scoring.support import rubric


class Service(BaseHTTPRequestHandler):
    """Plays `server.script`, and then scores."""

    def do_POST(self):
        items = json.loads(self.rfile.read(int(self.headers["content-length"])))["items"]
        self.server.seen.append((self.path, self.headers["authorization"], time.monotonic()))
        if self.server.script:
            status, reply = self.server.script.pop(0)
        elif any("HUGE" in item["answer"] for item in items):
            status, reply = 413, {}
        else:
            scores = self.server.scorer.score_many_blocking((item["rubric"], item["answer"]) for item in items)
            status, reply = 200, {"scores": list(map(asdict, scores))}
        self.send_response(status)
        self.send_header("retry-after", "0.5" if status == 429 else "0")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def service(sim):
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server, Scorer() as scorer:
        server.script, server.seen, server.scorer = [], [], scorer
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_service_gives_the_same_scores(service, monkeypatch):
    pairs = [(rubric(n), f"<think>Hm.</think><think>{n} is literal") for n in range(40)]
    expected = service.scorer.score_many_blocking(pairs)
    monkeypatch.setenv("ARMOR_SERVICE_URL", service.url + "/")
    monkeypatch.setenv("ARMOR_TOKEN", "secret")
    with Scorer() as scorer:
        assert scorer.score_many_blocking(pairs) == expected
    assert {seen[:2] for seen in service.seen} == {("/v1/score", "Bearer secret")}


def test_overload_and_the_services_deadline_are_waited_out(service):
    service.script = [(429, {}), (200, {"scores": [{"reward": None, "error": "deadline: slow"}]})]
    with Scorer(url=service.url) as scorer:
        assert scorer.score_blocking(rubric(), "Yes.").reward is not None
    assert service.seen[1][2] - service.seen[0][2] >= 0.5


def test_the_deadline_names_the_trouble(service):
    service.script = [(503, {})] * 20
    with Scorer(url=service.url, deadline=0.5) as scorer:
        score = scorer.score_blocking(rubric(), "Yes.")
    assert score.reward is None
    assert "HTTP 503" in score.error


def test_a_rejected_item_does_not_fail_its_neighbours(service):
    with Scorer(url=service.url) as scorer:
        scores = scorer.score_many_blocking((rubric(), text) for text in ("a", "HUGE", "b", "c"))
    assert [score.error_code for score in scores] == [None, "rejected", None, None]


@pytest.mark.parametrize(
    ("status", "reply", "error"),
    [
        (401, {"detail": "secret is wrong"}, ConfigError),
        (402, {}, OutOfBudget),
        (200, {"scores": []}, ConfigError),
        (200, {"scores": [{"reward": 7}]}, ConfigError),
    ],
)
def test_what_waiting_cannot_cure_is_raised(service, status, reply, error):
    service.script = [(status, reply)]
    with Scorer(url=service.url, token="secret") as scorer, pytest.raises(error) as raised:
        scorer.score_blocking(rubric(), "Yes.")
    assert "secret" not in str(raised.value)


def test_a_cap_is_not_dropped_in_silence(service):
    with pytest.raises(ConfigError, match="armor serve"):
        Scorer(url=service.url, max_cost=1).score_blocking(rubric(), "Yes.")
