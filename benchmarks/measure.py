"""Takes one measurement: one library on one workload, in a fresh process."""

import dataclasses
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from peers import HOME

DRIVERS = Path(__file__).parent / "drivers"
THREADED_BY_BLAS = ("sb3", "rltools")


def measure(library, python, workload, seed, seconds):
    """The best of a library's fair configurations: {"value", "megabytes", ...}, or None if all failed."""
    choices = _thread_choices(library, workload)
    results = [_run_driver(library, python, workload, seed, seconds, threads) for threads in choices]
    return max(filter(None, results), key=lambda result: result["value"], default=None)


def _thread_choices(library, workload):
    """None leaves the number to the library. Small products never repay the cost of waking threads."""
    if library not in THREADED_BY_BLAS:
        return [None]
    if not workload.large:
        return [1]
    return [None] if workload.kind == "race" else [1, None]  # a race is too long to run twice


def _run_driver(library, python, workload, seed, seconds, threads):
    variables = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    if workload.kind != "race":
        # Compilation is not timed here, so there is no reason to wait for it twice.
        variables["JAX_COMPILATION_CACHE_DIR"] = str(HOME / "compiled" / library)

    job = dataclasses.asdict(workload) | {"library": library, "seed": seed, "seconds": seconds}
    job |= {"launched": time.time(), "scratch": str(HOME)}
    driver = DRIVERS / f"with_{'sb3' if library == 'sbx' else library}.py"  # SBX has SB3's interface
    process = subprocess.run([python, driver, json.dumps(job)], env=variables, capture_output=True, text=True)

    results = [line for line in process.stdout.splitlines() if line.startswith('{"value"')]
    if process.returncode or not results:
        print(f"{library} failed:", *process.stderr.splitlines()[-15:], sep="\n    ", file=sys.stderr)
        return None
    return json.loads(results[0]) | {"threads": threads}
