"""autorubric's side of `benchmarks.scoring`. It runs in autorubric's own environment, in the step's folder."""

import asyncio
import json
import os
import resource
import sys
from pathlib import Path
from time import perf_counter

# LiteLLM would otherwise fetch its price list, and hold only a few hundred connections.
os.environ.update(
    LITELLM_LOCAL_MODEL_COST_MAP="True", AIOHTTP_CONNECTOR_LIMIT="10000", AIOHTTP_CONNECTOR_LIMIT_PER_HOST="10000"
)


def main() -> None:
    import litellm
    from autorubric import LLMConfig, RubricDataset
    from autorubric.graders import CriterionGrader

    litellm.telemetry = False
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_240), most_files))
    items = {item.description: item for item in RubricDataset.from_file("dataset.json").items}
    responses = [json.loads(line) for line in Path("responses.jsonl").read_text().splitlines()]
    parallel = int(os.environ.get("AUTORUBRIC_PARALLEL", 0)) or None
    config = LLMConfig(model=sys.argv[1], api_base=os.environ["OPENAI_BASE_URL"], max_parallel_requests=parallel)

    async def step() -> tuple[float, list[float | None]]:
        began = perf_counter()
        grader = CriterionGrader(judge_model_config=config)
        reports = await asyncio.gather(
            *(items[row["id"]].rubric.grade(row["response"], grader, items[row["id"]].prompt) for row in responses)
        )
        return perf_counter() - began, [None if report.error else report.score for report in reports]

    Path("autorubric.json").write_text(json.dumps(asyncio.run(step())))


if __name__ == "__main__":
    main()
