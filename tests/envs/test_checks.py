import numpy as np
import pytest
from gymnasium import spaces
from toy_hosts import Counter, Echo, Scripted, Walk

from plaudit.envs.checks import check_env
from plaudit.envs.sources import env_source


def check(env):
    return check_env(env_source(env), steps=50)


class NoisySteps(Counter):
    def step(self, action):
        observation, *rest = super().step(action)
        return observation + np.random.default_rng().random(), *rest


@pytest.mark.parametrize(("env", "limit"), [("CartPole-v1", 500), ("Taxi-v4", 200), (Walk(), None)])
def test_a_sound_environment_has_no_problems(env, limit):
    report = check(env)
    assert (report.problems, report.honours_seed, report.replayable) == ([], True, True)
    assert report.max_episode_steps == limit
    assert report.episodes > 0


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (Walk(honours_seed=False), "ignores its seed"),
        (NoisySteps, "gave a different episode"),
        (Counter(length=np.inf), "No episode ended in 50"),
        (Scripted(lambda o, *rest: (-o, *rest)), "observation[0] was -2, outside its space"),
        (Scripted(lambda o, r, *rest: (o, np.nan, *rest)), "non-finite reward"),
    ],
)
def test_each_problem_is_reported_once(env, words):
    (problem,) = check(env).problems
    assert words in problem


def test_random_actions_respect_the_mask():
    mask = (np.array([0, 1]), np.array([1, 0, 1]))
    env = Echo(spaces.Discrete(2), 0, spaces.MultiDiscrete([2, 3], start=[5, 0]), {"action_mask": mask})
    check(env)
    assert {tuple(action) for action in env.actions} == {(6, 0), (6, 2)}
