"""The least that lm-deluge needs to make one call."""

import os

from lm_deluge import LLMClient
from lm_deluge.models import registry

registry["gpt-6-luna"].api_base = os.environ["OPENAI_BASE_URL"]
LLMClient("gpt-6-luna").process_prompts_sync(["Hello"], show_progress=False)
