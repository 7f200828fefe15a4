import json

from tests.scoring.support import rubric

PROMPT = "<|im_start|>user\nExplain.<|im_end|>\n<|im_start|>assistant\n"


def rows(count, start=0):
    """The same as the `queries` fixture writes."""
    return [{"id": f"q{n}", "prompt": f"Explain topic number {n} to a beginner."} for n in range(start, start + count)]


def outcomes(reply):
    assert reply.status_code == 200, reply.text
    lines = [json.loads(line) for line in reply.text.splitlines()]
    found = {line["id"]: line for line in lines}
    assert len(found) == len(lines)
    return found


def streamed(client, queries):
    return outcomes(client.post("/v1/rubrics", json={"queries": queries, "stream": True}))


def statuses(found):
    return {outcome["status"] for outcome in found.values()}


def score(client, *responses):
    return client.post("/v1/score", json={"items": [{"rubric": rubric(), "response": text} for text in responses]})


def openrlhf(response):
    return {"query": [f"{PROMPT}{response}<|im_end|>"], "prompts": [PROMPT], "labels": [json.dumps(rubric())]}


def slime(response):
    return {"prompt": PROMPT, "response": f"{response}<|im_end|>", "label": json.dumps(rubric())}


def refusal(reply):
    return reply.status_code, reply.json()["reason"]
