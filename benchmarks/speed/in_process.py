"""Points armor_async at a simulator on its own event loop."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from armor_async.models import roster
from armor_async.models.providers import Endpoint, ModelSpec
from benchmarks.simulator import Simulator
from benchmarks.simulator.virtual import InProcess


@contextmanager
def connected(**options: Any) -> Iterator[InProcess]:
    """Only the transport is replaced: the real one has threads, which a virtual clock cannot wait for."""
    sim = InProcess(**options)

    def endpoint(spec: ModelSpec, **given: Any) -> Endpoint:
        return Endpoint(spec, **given | {"transport": sim.transport(given["timeout"])})

    with patch.object(roster, "Endpoint", endpoint), patch.dict(os.environ, Simulator("http://127.0.0.1:9", 0).env):
        yield sim
