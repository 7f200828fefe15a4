from contextlib import ExitStack

import httpx
import pytest

from benchmarks.serving import serving


@pytest.fixture
def serve(sim, tmp_path):
    """`serve(*flags)` starts a service on the folder `out`, and returns a client that has its `process` and `log`."""
    with ExitStack() as stack:

        def start(*arguments):
            service = stack.enter_context(serving(tmp_path / "out", *arguments))
            client = stack.enter_context(httpx.Client(base_url=service.url, timeout=120, trust_env=False))
            client.process, client.log = service.process, service.log
            return client

        yield start
