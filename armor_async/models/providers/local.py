"""A Hugging Face model in this process, behind the OpenAI wire format."""

import asyncio
import os
import re
import sys
from collections.abc import Callable
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

import httpx
import orjson

from armor_async.errors import ConfigError
from armor_async.models.providers.grammar import TINY_BYTES, bounded, bounds_for
from armor_async.models.providers.wire import Json

T = TypeVar("T")

_MODEL_FILES = ["*.json", "*.safetensors", "*.jinja", "*.txt", "*.model"]
_DEFAULT_TEMPERATURE = 0.3
_UNQUANTISED_BYTES = 2 * 10**9


class LocalTransport(httpx.AsyncBaseTransport):
    """Runs one call at a time on a daemon thread. An executor's thread would hold up exit until its call ended."""

    def __init__(self, model: str, timeout: float) -> None:
        if not (find_spec("mistralrs") and find_spec("huggingface_hub")):
            raise ConfigError(f'local:{model} needs the local extra. Install it with: pip install ".[local]"')
        self._name = model
        self._timeout = timeout
        self._model: _Model | None = None
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._thread: Thread | None = None

    async def load(self) -> None:
        await self._run(self._loaded)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        body = orjson.loads(await request.aread())
        try:
            async with asyncio.timeout(self._timeout):
                return httpx.Response(200, json=await self._run(lambda: self._loaded().complete(body)))
        except ValueError as error:  # how mistralrs reports every failure, a prompt that is too long among them
            return httpx.Response(500, json={"error": {"message": _cause(error)}})

    async def aclose(self) -> None:
        if self._thread:
            self._jobs.put(None)
            self._thread = None

    def _loaded(self) -> "_Model":
        if self._model is None:
            try:
                self._model = _Model(_model_folder(self._name))
            except Exception as error:
                raise ConfigError(
                    f"Cannot load local:{self._name}: {_cause(error)}\nName a Hugging Face repository, or a folder, "
                    "that holds a chat model in safetensors form. A gated repository needs HF_TOKEN."
                ) from error
        return self._model

    async def _run(self, job: Callable[[], T]) -> T:
        if self._thread is None:
            self._thread = Thread(target=self._work, name="local-model", daemon=True)
            self._thread.start()
        future: Future[T] = Future()
        self._jobs.put((job, future))
        return await asyncio.wrap_future(future)

    def _work(self) -> None:
        for job, future in iter(self._jobs.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
                except BaseException as panic:  # a Rust panic is not an Exception
                    future.set_exception(ValueError(str(panic)))
        self._model = None


class _Model:
    def __init__(self, folder: Path) -> None:
        os.environ.setdefault("RUST_LOG", "off")
        weight_bytes = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        if not weight_bytes:
            raise FileNotFoundError(f"{folder} has no .safetensors file")
        if weight_bytes < TINY_BYTES:
            # Decoding threads spin while they wait, which costs a tiny model more than they gain on a busy machine.
            os.environ.setdefault("CANDLE_NUM_THREADS", "1")
        from mistralrs import ModelDType, Runner, Which

        self._bounds = bounds_for(weight_bytes)
        # On a CPU, 32-bit floats read a prompt three times as fast as 8-bit weights, in four times the memory.
        small = weight_bytes < _UNQUANTISED_BYTES
        which: Any = Which.Plain(model_id=str(folder), dtype=ModelDType.F32 if small else ModelDType.Auto)
        self._runner = Runner(which, in_situ_quant=None if small else "Q8_0", max_seqs=1)

    def complete(self, body: Json) -> Json:
        from mistralrs import ChatCompletionRequest

        schema = bounded(body["response_format"]["json_schema"]["schema"], self._bounds)
        request = ChatCompletionRequest(
            model="default",
            messages=body["messages"],
            max_tokens=body["max_tokens"],
            temperature=body.get("temperature", _DEFAULT_TEMPERATURE),
            grammar=orjson.dumps(schema).decode(),
            grammar_type="json_schema",
            enable_thinking=False,
        )
        reply: Any = self._runner.send_chat_completion_request(request)
        choice = reply.choices[0]
        return {
            "choices": [{"message": {"content": choice.message.content}, "finish_reason": choice.finish_reason}],
            "usage": {"prompt_tokens": reply.usage.prompt_tokens, "completion_tokens": reply.usage.completion_tokens},
        }


def _cause(error: Exception) -> str:
    """The message without the backtrace that RUST_BACKTRACE adds."""
    return re.split(r"\n\s*(?:0: |Stack backtrace)", str(error))[0].strip()


def _model_folder(name: str) -> Path:
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    return Path(snapshot_download(name, allow_patterns=_MODEL_FILES, ignore_patterns=["*/*"]))
