import os
from importlib.metadata import version

import pytest


def pytest_configure(config):
    # Programs are shared between the tests and the processes that they start, and stay out of the home folder.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "compiled"))
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if version("jaxlib").startswith("0.10."):
        # Tests mostly compile. This code generator takes a third less time, for programs a fifth slower.
        os.environ.setdefault(
            "XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
        )
    from plaudit.runners.process_tuning import tune_jax

    tune_jax(cpu_devices=2)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
