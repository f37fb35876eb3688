"""Process-wide JAX settings. We are a guest: only before the backend starts, and never over a user's choice."""

import contextlib
import os

import jax
import platformdirs
from jax._src import xla_bridge

from plaudit.core.processes import usable_cores

MOST_CPU_DEVICES = 16


def tune_jax(cpu_devices: int | None = None) -> None:
    if xla_bridge.backends_are_initialized():
        return
    if "xla_force_host_platform_device_count" not in os.environ.get("XLA_FLAGS", ""):
        # One device for each core is the only way to have XLA run two loops at once.
        _suggest("jax_num_cpu_devices", cpu_devices or min(usable_cores(), MOST_CPU_DEVICES), default=-1)
    # We wait for every result, so handing work to another thread only adds latency.
    _suggest("jax_cpu_enable_async_dispatch", False, default=True)
    _suggest("jax_persistent_cache_min_compile_time_secs", 0.0, default=1.0)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        # Whoever can write to the cache can run code, so it is the user's alone. With no home, do without.
        with contextlib.suppress(OSError):
            folder = platformdirs.user_cache_path("plaudit") / "compiled"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            _suggest("jax_compilation_cache_dir", str(folder), default=None)


def _suggest(name: str, value: object, default: object) -> None:
    if name.upper() not in os.environ and jax.config.values[name] == default:
        jax.config.update(name, value)
