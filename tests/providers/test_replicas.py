import asyncio
import random
from collections import Counter

import httpx
import pytest

from armor_async.errors import ConfigError
from armor_async.models.call import Status
from armor_async.models.providers import Sampling
from armor_async.models.providers.replicas import Replicas
from tests.providers.support import ENV, LUNA, TEXT, call, chat, endpoint, scripted

THREE = "compatible:m@http://127.0.0.1:1/v1/,http://127.0.0.1:2, http://me:p,w@127.0.0.1:3/v1"


def test_replicas_are_one_model():
    model = endpoint(THREE)
    assert (model.spec.name, model.replicas) == ("compatible:m", 3)
    assert model.key[1] == ",".join(f"http://127.0.0.1:{port}/v1" for port in (1, 2, 3))
    assert endpoint("compatible:m", env={"COMPATIBLE_BASE_URL": "http://a.test,http://b.test"}).replicas == 2


@pytest.mark.parametrize(
    ("spec", "remedy"),
    [
        ("compatible:m@http://a.test:8000/v1,b.test:8000/v1", "http://"),
        ("compatible:m@http://a.test,b.test", "http://"),
        (f"{LUNA}@https://api.openai.com,https://other.test", "not that provider's address"),
    ],
)
def test_every_address_is_checked(spec, remedy):
    with pytest.raises(ConfigError, match=remedy):
        endpoint(spec, env=ENV)


def test_a_group_stays_put_until_its_replica_is_much_the_busiest():
    replicas = Replicas(3)
    assert [replicas.take(group, (), 0) for group in "abcaaaa"] == [0, 1, 2, 0, 0, 0, 0]
    assert replicas.take("d", (), 0) == 1
    loads = Counter(replicas.take("a", (), 0) for _ in range(300))
    assert max(loads.values()) < 1.5 * min(loads.values())


def test_a_failed_replica_rests_then_gets_one_call_at_a_time():
    replicas = Replicas(2)
    assert [replicas.failed(0, now) for now in (0, 0.5)] == [False, False]
    assert {replicas.take(group, (), 0.9) for group in range(5)} == {1}
    assert [replicas.take(None, (), 1.1) for _ in range(2)] == [0, 1]
    replicas.give_back(0)
    assert replicas.failed(0, 1.2)
    assert replicas.take(None, (), 3.1) == 1
    assert replicas.take(None, {1}, 3.1) is None
    assert replicas.answered(0)
    assert replicas.take(None, (), 3.1) == 0


def test_a_call_always_finds_a_replica_and_never_the_same_one_twice():
    draw, replicas = random.Random(0), Replicas(4)
    for step in range(3000):
        tried, now = [], step / 10
        while (index := replicas.take(draw.randrange(9), tried, now)) is not None:
            tried.append(index)
            replicas.give_back(index)
            if draw.random() < 0.3:
                replicas.answered(index)
                break
            replicas.failed(index, now)
        assert 0 < len(tried) == len(set(tried))


@pytest.mark.parametrize("fault", [httpx.ConnectError("refused"), (503, "Loading model"), (404, "No such model")])
async def test_a_replica_that_is_down_costs_no_attempt_and_is_used_again(fault, monkeypatch):
    down, ports, clock = {2}, [], [0]
    monkeypatch.setattr("armor_async.models.providers.endpoint.monotonic", lambda: clock[0])

    def answer(_, request):
        ports.append(request.url.port)
        if request.url.port in down and isinstance(fault, Exception):
            raise fault
        return fault if request.url.port in down else chat()

    model, _ = scripted(THREE, answer)
    assert {(await model.send(call(), Sampling(), group)).text for group in range(30)} == {TEXT}
    assert ports.count(2) == 1
    down, clock[0] = set(), 5
    for group in range(30, 60):
        await model.send(call(), Sampling(), group)
    assert ports.count(2) >= 10
    down = {1, 2, 3}
    assert (await model.send(call(), Sampling())).status is not Status.OK


async def test_a_call_that_may_have_been_billed_is_not_sent_twice():
    def answer(_, request):
        if request.url.port == 1:
            raise httpx.ReadError("reset")
        return chat()

    model, bodies = scripted(THREE, answer)
    assert [(await model.send(call(), Sampling(), "q")).status for _ in range(2)] == [Status.DROPPED, Status.OK]
    assert len(bodies) == 2


async def test_a_replica_that_hangs_is_left():
    async def handle(request):
        if request.url.port == 1:
            await asyncio.Event().wait()
        return httpx.Response(200, json=chat())

    model = endpoint(THREE, transport=httpx.MockTransport(handle))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(model.send(call(), Sampling(), "q"), 0.01)
    assert (await asyncio.wait_for(model.send(call(), Sampling(), "q"), 10)).text == TEXT
