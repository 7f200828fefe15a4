"""python -m benchmarks.speed.drivers DRIVER QUERIES OUT

Writes to `our_imports` the CPU seconds that importing armor_async took, which are not the peer's to pay.
"""

import gc
import os
import sys
import time
from importlib import import_module
from pathlib import Path

_LIBRARIES = {"deluge": "lm_deluge", "openai_sdk": "openai", "curator": "bespokelabs.curator"}


def main(name: str, queries: str, out: str) -> None:
    import_module(_LIBRARIES[name])
    began = time.process_time()
    shared = import_module("benchmarks.speed.drivers.shared")
    Path("our_imports").write_text(str(time.process_time() - began))
    driver = import_module(f"benchmarks.speed.drivers.{name}")
    # The settings that `armor run` gives itself.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    driver.run(shared.Work(Path(queries), Path(out)))


main(*sys.argv[1:])
