import sys

import jsonschema
import pytest
from huggingface_hub import try_to_load_from_cache

from armor_async.errors import ConfigError
from armor_async.models.call import Status
from armor_async.models.providers import Sampling
from armor_async.models.providers.grammar import bounded, bounds_for
from armor_async.models.providers.schema import schema_of
from tests.providers.support import Verdict, call, endpoint

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize(
    ("weight_bytes", "reason", "allowed"),
    [(10**8, "Yes.", True), (10**8, " ", False), (10**8, "a" * 5000, False), (10**10, "a" * 5000, True)],
    ids=["short", "blank", "long for a tiny model", "long for a large model"],
)
def test_the_grammar_bounds_strings(weight_bytes, reason, allowed):
    grammar = bounded(schema_of(Verdict, "verifier", "openai"), bounds_for(weight_bytes))
    assert jsonschema.Draft202012Validator(grammar).is_valid({"reason": reason, "verdict": "PASS"}) == allowed


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    with pytest.raises(ConfigError, match=r'pip install "\.\[local\]"'):
        endpoint(f"local:{TINY}")


async def test_a_folder_without_a_model(tmp_path):
    model = endpoint(f"local:{tmp_path}")
    with pytest.raises(ConfigError, match=r"no \.safetensors file"):
        await model.start()
    await model.aclose()


async def test_the_tiny_model():
    if not isinstance(weights := try_to_load_from_cache(TINY, "model.safetensors"), str):
        pytest.skip(f"{TINY} has not been downloaded")
    model = endpoint(f"local:{weights.removesuffix('model.safetensors')}")
    await model.start()
    attempt = await model.send(call(), Sampling())
    assert Verdict.model_validate_json(attempt.text).reason.strip()
    assert attempt.usage.output > 0
    assert (await model.send(call(rest="word " * 9000), Sampling())).status is Status.TOO_LONG
    await model.aclose()
