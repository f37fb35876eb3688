import json
import subprocess
import sys

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from toy_hosts import Counter, Echo, Walk, play, seed

from plaudit.core.errors import UsageError
from plaudit.core.spaces import Space
from plaudit.envs.sources import env_source


def test_importing_leaves_jax_alone():
    code = "import sys, plaudit.envs.checks; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_id_is_described_and_keeps_its_time_limit():
    source = env_source("gymnasium.envs:Pendulum", {"max_episode_steps": 3})
    assert (source.name, source.id) == ("Pendulum-v1", "gymnasium.envs:Pendulum-v1")
    assert (source.max_episode_steps, source.fixed_n_envs, source.shares_state) == (3, None, False)
    assert [row[-1] for row in play(source.open(1, seed()), 4)] == [[False], [False], [True], [False]]


@pytest.mark.parametrize(
    ("env", "kwargs", "words"),
    [
        ("cartpole-v1", {}, "Did you mean 'CartPole-v1'"),
        ("CartPole-v7", {}, "Did you mean 'CartPole-v1'"),
        ("Pendulm-v1", {}, "Did you mean 'Pendulum-v1'"),
        ("no_such_module:Thing-v0", {}, "Cannot import 'no_such_module'"),
        ("CartPole-v1", {"gravty": 3}, "env_kwargs.*unexpected keyword argument 'gravty'"),
        (42, {}, "42 is not an environment"),
        (lambda: None, {}, "returned None"),
        (Counter(), {"length": 2}, "made already"),
    ],
)
def test_a_mistake_gets_a_remedy(env, kwargs, words):
    with pytest.raises(UsageError, match=words):
        _ = env_source(env, kwargs).spaces


def test_a_factory_of_a_jax_environment_is_told_to_pass_the_object():
    class Pure:
        observation_space = action_space = max_episode_steps = None
        reset = step = print

    with pytest.raises(UsageError, match="Pass that object itself"):
        _ = env_source(Pure).spaces


@pytest.mark.parametrize(
    ("env_id", "module", "extra"),
    [
        ("Ant-v5", "mujoco", "mujoco"),
        ("LunarLander-v3", "Box2D", "box2d"),
        ("ALE/Pong-v5", "ale_py", "atari"),
    ],
)
def test_a_missing_dependency_names_its_extra(env_id, module, extra):
    code = f"import sys; sys.modules[{module!r}] = None\n"
    code += f"from plaudit.envs.sources import env_source; env_source({env_id!r}).spaces"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"plaudit's '{extra}' extra" in result.stderr


@pytest.mark.parametrize("as_factory", [False, True])
def test_an_instance_fixes_n_envs_and_is_never_closed(as_factory):
    env = Counter()
    source = env_source((lambda: env) if as_factory else env)
    assert (source.id, source.fixed_n_envs, source.shares_state) == (None, 1, True)
    source.open(1, seed()).close()
    source.make_one().close()
    assert not env.closed
    with pytest.raises(UsageError, match="n_envs cannot be 2"):
        source.open(2, seed())


def test_what_a_factory_made_is_closed():
    made = []
    env_source(lambda: made.append(Counter()) or made[-1]).open(2, seed()).close()
    assert [env.closed for env in made] == [True] * 3


def test_a_copy_of_an_instance_is_faithful_and_apart():
    env = Counter()
    env.length = 2
    source = env_source(env)
    original = source.open(1, seed())
    play(original, 1)
    assert [row[-1] for row in play(source.copy().open(1, seed()), 2)] == [[False], [True]]
    assert env.count == 1


def test_an_instance_that_copies_by_its_constructor_is_not_copied():
    class Rebuilt(Counter, gymnasium.utils.EzPickle):
        def __init__(self):
            Counter.__init__(self)
            gymnasium.utils.EzPickle.__init__(self)

    assert env_source(Rebuilt()).copy() is None


def test_a_source_can_be_pickled():
    source = env_source(lambda seconds: Walk(seconds), {"seconds": 0})
    expected = play(source.open(2, seed(), 0), 5)
    assert play(cloudpickle.loads(cloudpickle.dumps(source)).open(2, seed(), 0), 5) == expected


@pytest.mark.parametrize("env", ["CartPole-v1", lambda: gymnasium.make("CartPole-v1")])
def test_one_can_be_made_to_watch(env):
    assert env_source(env).make_one("rgb_array").render_mode == "rgb_array"


@pytest.mark.parametrize(
    ("space", "raw", "key"),
    [
        (spaces.Tuple([spaces.Text(5), spaces.Discrete(9)]), ("go", 7), "0"),
        (spaces.Dict({"mission": spaces.Text(5), 3: spaces.Discrete(9)}), {"mission": "go", 3: 7}, "mission"),
    ],
)
def test_ignored_keys_leave_the_other_paths_as_they_were(space, raw, key):
    with pytest.raises(UsageError, match="ignore_keys"):
        _ = env_source(Echo(space, raw)).spaces
    with pytest.raises(UsageError, match="lacks"):
        _ = env_source(Echo(space, raw), ignore_keys=["missing"]).spaces
    source = env_source(Echo(space, raw), ignore_keys=[key])
    assert source.open(1, seed()).reset().parts[0].tolist() == [7]
    stored = Space.from_json(json.loads(json.dumps(source.spaces.observation.to_json())))
    assert stored == source.spaces.observation
    assert stored.split(raw) == [7]


def test_atari_is_preprocessed_and_a_later_episode_can_be_replayed():
    pytest.importorskip("ale_py")
    source = env_source("ALE/Breakout-v5", {"max_episode_steps": 40})
    (screen,) = source.spaces.observation.parts
    assert (source.is_atari, screen.shape, screen.dtype, source.max_episode_steps) == (
        True,
        (84, 84),
        np.uint8,
        40,
    )
    first, second = source.open(1, seed()), source.open(1, seed())
    play(first, 70)
    observation = second.restore(first.snapshot())
    assert play(second, 20, observation) == play(first, 20, observation)
