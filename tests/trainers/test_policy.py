import json

import pytest

from armor_async import ConfigError, Score
from armor_async.trainers.policy import Policy
from armor_async.trainers.trl import RubricReward, reasoning_of
from tests.scoring.support import rubric

RUBRIC = json.dumps(rubric())
HEADER = "<|im_start|>assistant\n"
ASKED = [{"role": "user", "content": "Why?"}]


class Tokenizer:
    chat_template = "a template"
    eos_token_id = pad_token_id = "[fin]"

    def __init__(self, ending, reply="{content}", eos_token="<|im_end|>"):
        self.ending, self.reply, self.eos_token = ending, reply, eos_token

    def apply_chat_template(self, messages, add_generation_prompt=False, enable_thinking=True, **_):
        if add_generation_prompt:
            return "Why?" + self.ending + "</think>" * (not enable_thinking)
        return "Why?" + self.reply.format(**messages[-1])

    def batch_decode(self, ids, skip_special_tokens):
        return ["".join(tokens) for tokens in ids]


class Trainer:
    def __init__(self, tokenizer, **chat_template_kwargs):
        self.processing_class, self.chat_template_kwargs = tokenizer, chat_template_kwargs

    def log_metric(self, name, value):
        pass


async def graded(text, trainer=None, prompt=ASKED, tokens=None, **options):
    reward, answers = RubricReward(**options), []

    async def score_many(pairs, step):
        answers.extend(answer for _, answer in pairs)
        return [Score(1.0)]

    reward.scorer.score_many = score_many
    await reward(
        prompts=[prompt],
        completions=[[{"role": "assistant", "content": text}]],
        completion_ids=[tokens or [text]],
        rubric=[RUBRIC],
        log_metric=trainer and trainer.log_metric,
    )
    return answers[0]


@pytest.mark.parametrize(
    ("tokenizer", "reasoning"),
    [
        (Tokenizer(HEADER), "think"),
        (Tokenizer(HEADER + "<think>\n"), "opened"),
        (Tokenizer(HEADER + "<think></think>"), "think"),
        (Tokenizer("<|start|>assistant"), "harmony"),
        (Tokenizer("<|turn>model\n", eos_token="[fin]"), "gemma+end:[fin]"),
        (Tokenizer(HEADER + "<plan>", "<plan>{thinking}</plan>{content}"), "opened:<plan>...</plan>"),
    ],
)
def test_the_template_shows_the_format(tokenizer, reasoning):
    assert reasoning_of(tokenizer) == reasoning


async def test_trl_takes_the_format_from_its_trainer():
    opens = Tokenizer(HEADER + "<think>")
    assert await graded("Cut off", Trainer(opens)) == await graded("Cut off", tokenizer=opens) == ""
    assert await graded("Yes.", Trainer(opens, enable_thinking=False)) == "Yes."
    assert await graded("Yes.", Trainer(opens), prompt="Plain text goes through no template.") == "Yes."
    assert await graded("No.</think>Yes.", Trainer(Tokenizer(HEADER))) == "No.</think>Yes."
    assert await graded("Cut off", prompt=[*ASKED, {"role": "assistant", "content": "<think>"}]) == ""


async def test_trl_gets_back_the_special_tokens_that_its_trainer_dropped():
    tokens = ["<|channel>", "thought\nHm.", "<channel|>", "Yes.", "<turn|>", "[fin]"]
    assert await graded("thought\nHm.Yes.", Trainer(Tokenizer("<|turn>model\n")), tokens=tokens) == "Yes."


def test_the_setting_outranks_the_export_and_the_variable(monkeypatch):
    rollout = json.dumps(rubric() | {"policy_reasoning": "opened"}), "Hm.</think>Yes.", ""
    assert Policy().answers([rollout])[0][1] == "Yes."
    monkeypatch.setenv("ARMOR_REASONING", "none")
    assert Policy().answers([rollout])[0][1] == "Hm.</think>Yes."
    assert Policy("opened").answers([rollout])[0][1] == "Yes."


def test_an_unclear_answer_stops_training_rather_than_escaping_its_score():
    policy = Policy()
    for text in ("No.</think>Yes.", "Plain."):
        with pytest.raises(ConfigError, match="Set `reasoning`"):
            policy.answers([(RUBRIC, text, "")])


def test_unknown_markup_stops_the_first_step_and_is_graded_later():
    odd = [(RUBRIC, "<reasoning>No.</reasoning>Yes.", "")]
    with pytest.raises(ConfigError, match="<reasoning>"):
        Policy("think").answers(odd)
    policy = Policy("think")
    policy.answers([(RUBRIC, "Yes.", "")] * 256)
    assert policy.answers(odd) == [odd[0][:2]]


def test_a_policy_cannot_take_up_another_format_to_hide_text():
    policy = Policy()
    policy.answers([(RUBRIC, "<think>Hm.</think>Yes.", "")] * 256)
    assert [pair[1] for pair in policy.answers([(RUBRIC, "<think>A", ""), (RUBRIC, "B", "")])] == ["", "B"]
    with pytest.raises(ConfigError, match="format mistral"):
        policy.answers([(RUBRIC, "[THINK]No.[/THINK]Yes.", "")])
