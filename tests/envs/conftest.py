from contextlib import ExitStack, closing

import pytest
from toy_hosts import seed

from plaudit.envs.sources import env_source


@pytest.fixture
def open_envs():
    """Opens host environments, and closes them after the test."""
    with ExitStack() as stack:

        def opened(env, n_envs=1, n_workers=0, seed_number=0, step_timeout=300, **env_kwargs):
            source = env_source(env, env_kwargs)
            envs = source.open(n_envs, seed(seed_number), n_workers, step_timeout=step_timeout)
            return stack.enter_context(closing(envs))

        yield opened
