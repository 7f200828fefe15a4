import genai_prices
import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armor_async.errors import ConfigError
from armor_async.models.prices import cost_of, price_for_cap, price_of
from armor_async.models.providers import ModelSpec, Sampling
from armor_async.models.providers.extras import Extras
from armor_async.usage import Usage
from tests.providers.support import GEMINI, HAIKU, LUNA, SERVER, call, chat, endpoint, scripted

MILLION_OF_EACH = Usage(3 * 10**6, 10**6, 10**6, 10**6)
TOKENS = st.integers(0, 150_000)


def price(spec, overrides=None):
    return price_of(ModelSpec.parse(spec), overrides or {})


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from([LUNA, GEMINI, HAIKU, "openai:gpt-4.1-mini"]), TOKENS, TOKENS, TOKENS, TOKENS)
def test_cost_agrees_with_the_price_list_and_stays_under_the_ceiling(spec, fresh, read, written, output):
    usage = Usage(fresh + read + written, read, written, output)
    provider, model = spec.replace("gemini:", "google:").split(":")
    theirs = genai_prices.Usage(
        input_tokens=usage.input, cache_read_tokens=read, cache_write_tokens=written, output_tokens=output
    )
    cost = price(spec).cost(usage, flex=False)
    assert cost == pytest.approx(float(genai_prices.calc_price(theirs, model, provider_id=provider).total_price))
    assert price(spec).cost(usage, flex=True) == cost / 2
    assert cost <= price(spec).ceiling(usage.input, output) + 1e-12


def test_unknown_is_not_free():
    assert price("openai:no-such-model") is None
    assert price("compatible:gpt-6-luna@http://localhost") is None
    assert price("local:folder").cost(MILLION_OF_EACH, flex=False) == 0


def test_a_price_that_follows_the_clock_is_taken_at_its_peak():
    assert price("deepseek:deepseek-flash").rates[:2] == (0.3, 1.2)


@pytest.mark.parametrize(("text", "dollars"), [("1,4", 7), ("1, 4, 0.5", 6.5), ("1,4,0.5,2", 7.5), ("0,0", 0)])
def test_overrides(text, dollars):
    for overrides in ({"qwen": text}, {"qwen": "9,9", "compatible:qwen": text}):
        assert price(SERVER, overrides).cost(MILLION_OF_EACH, flex=False) == dollars


@pytest.mark.parametrize("text", ["", "1", "$1,$2", "1,-2", "1,nan", "1,2,3,4,5"])
def test_a_bad_override(text):
    with pytest.raises(ConfigError, match="per million"):
        price(SERVER, {"qwen": text})


async def test_the_priority_tier_costs_double_and_is_reserved_for():
    model, _ = scripted(LUNA, lambda *_: chat(service_tier="priority", usage={"prompt_tokens": 1000}))
    assert not model.may_bill_priority
    assert cost_of(await model.send(call(), Sampling()), price(LUNA)) == pytest.approx(0.0002)
    assert price(LUNA).ceiling(1000, 0, model.may_bill_priority) == pytest.approx(0.00025)
    assert endpoint(LUNA, extras=Extras({"service_tier": "priority"})).may_bill_priority


async def test_openrouter_is_billed_as_it_says_and_capped_by_its_dearest_upstream():
    quotes = [{"pricing": {"prompt": prompt, "completion": out}} for prompt, out in [("1e-6", "9e-6"), ("2e-6", "0")]]

    def handle(request):
        if request.method == "POST":
            return httpx.Response(200, json=chat(usage={"prompt_tokens": 9, "cost": 0.25}))
        listed = request.url.path == "/api/v1/models/new/model/endpoints"
        return httpx.Response(200 if listed else 404, json={"data": {"endpoints": quotes}} if listed else {})

    model = endpoint("openrouter:new/model", transport=httpx.MockTransport(handle))
    assert cost_of(await model.send(call(), Sampling()), None) == 0.25
    assert (await price_for_cap(model, {})).ceiling(10**6, 10**6) == pytest.approx(11)
    assert (await price_for_cap(model, {"new/model": "1,1"})).ceiling(10**6, 10**6) == 2
    with pytest.raises(ConfigError, match="--price"):
        await price_for_cap(endpoint("openrouter:new/other", transport=httpx.MockTransport(handle)), {})
