"""Whatever the spaces, training, saving and loading work, and PPO's defaults learn."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from helpers import spaces_of, train
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

import plaudit
from plaudit.training.plan import algorithms_that_fit

axes = st.sampled_from([(1,), (2,), (2, 1), (2, 2)])
shapes = st.just(()) | axes
starts = st.integers(-3, 3)


@st.composite
def boxes(draw):
    dtype = draw(st.sampled_from([np.float32, np.float64, np.float16, np.int64, np.uint8, np.int8]))
    low = draw(st.sampled_from([0.1, -512.0, 1e-3] if np.dtype(dtype).kind == "f" else [0, 7]))
    return spaces.Box(dtype(low), dtype(low + draw(st.sampled_from([1, 100]))), draw(shapes), dtype)


leaves = st.one_of(
    boxes(),
    st.builds(spaces.Discrete, st.integers(1, 3), start=starts),
    st.builds(lambda s, k: spaces.MultiDiscrete(2 + np.indices(s)[0], start=np.full(s, k)), axes, starts),
    st.builds(spaces.MultiBinary, axes),
)


def containers_of(inner):
    tuples = st.tuples(inner) | st.tuples(inner, inner)
    return tuples.map(spaces.Tuple) | tuples.map(
        lambda items: spaces.Dict(dict(zip(["b", "a.0"], items, strict=False)))
    )


nested = containers_of(leaves | containers_of(leaves)) | leaves


class Strict(gymnasium.Env):
    """Shows anything, and insists on actions that its space contains."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.sample(), 1.0, False, True, {}


@pytest.mark.filterwarnings("error:.*Casting input")
@pytest.mark.parametrize(("algorithm", "sizes"), [("a2c", {}), ("sac", {"learning_starts": 4})])
@settings(
    max_examples=5,
    phases=[Phase.generate],
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.tuples(nested, nested).map(spaces.Tuple), nested)
def test_generated_spaces_train_save_and_load(tmp_path_factory, algorithm, sizes, observation_space, action_space):
    assume(algorithm in algorithms_that_fit(spaces_of(observation_space, action_space)))
    out = tmp_path_factory.mktemp("run")
    run = train(
        algorithm,
        lambda: Strict(observation_space, action_space),
        steps=12,
        net_arch=[8],
        out=out,
        eval_episodes=2,
        **sizes,
    )
    loaded = plaudit.load(out)
    assert spaces_of(loaded.observation_space, loaded.action_space) == spaces_of(observation_space, action_space)
    observation = observation_space.sample()
    np.testing.assert_equal(loaded.predict(observation)[0], run.policy.predict(observation)[0])
    assert action_space.contains(loaded.predict(observation, deterministic=False)[0])
    assert np.isfinite(run.value(observation))


class Echo(gymnasium.Env):
    """One step: it shows one of two observations, and pays for how near the action is to the one that goes with it."""

    def __init__(self, observation_space, observations, action_space, actions, masked=False):
        self.observation_space, self.action_space = observation_space, action_space
        self.observations, self.actions, self.masked = observations, actions, masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.which = self.np_random.integers(2)
        return self.observations[self.which], self.info()

    def info(self):
        return {"action_mask": np.arange(50) // 2 == self.actions[self.which] // 2} if self.masked else {}

    def step(self, action):
        assert not self.masked or self.info()["action_mask"][action]
        right, wrong = (
            spaces.flatten(self.action_space, self.actions[i]).astype(float) for i in (self.which, 1 - self.which)
        )
        miss = np.abs(spaces.flatten(self.action_space, action) - right).sum() / np.abs(right - wrong).sum()
        return self.observations[self.which], 1 - miss, True, False, self.info()


def picture(row):
    image = np.zeros((3, 16, 16), np.uint8)
    image[:, row] = 255
    return image


BIT = spaces.Discrete(2), [0, 1]
SCALAR = spaces.Box(99_000, 101_000, (), np.float64), [np.array(100_000.0), np.array(100_040.0)]
WIDE = spaces.Box(0, 512, (2,)), [np.float32([100, 400]), np.float32([400, 100])]
OFFSET = spaces.Discrete(3, start=-1), [-1, 1]
GRID = (
    spaces.MultiDiscrete([[2, 3], [3, 2]], start=[[1, 1], [5, 5]]),
    [np.array([[1, 3], [5, 6]]), np.array([[2, 1], [7, 5]])],
)
FLAGS = spaces.MultiBinary((2, 2)), [np.eye(2, dtype=np.int8), 1 - np.eye(2, dtype=np.int8)]
IMAGE = spaces.Box(0, 255, (3, 16, 16), np.uint8), [picture(3), picture(9)]
HYBRID = (
    spaces.Dict(gear=OFFSET[0], arm=spaces.Tuple([WIDE[0], FLAGS[0]])),
    [{"gear": OFFSET[1][i], "arm": (WIDE[1][i], FLAGS[1][i])} for i in range(2)],
)


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param((*SCALAR, *WIDE), id="pressure to a wide range"),
        pytest.param((*OFFSET, *GRID), id="discrete to multi-discrete"),
        pytest.param((*GRID, *FLAGS), id="multi-discrete to multi-binary"),
        pytest.param((*FLAGS, *OFFSET), id="multi-binary to discrete"),
        pytest.param((*HYBRID, *HYBRID), id="nested to hybrid"),
        pytest.param((*IMAGE, *BIT), id="image"),
        pytest.param((*BIT, spaces.Discrete(50), [7, 30], True), id="masks"),
    ],
)
def test_ppo_learns_each_kind_of_space(arguments):
    run = train("ppo", lambda: Echo(*arguments), steps=40_000, target=0.95, eval_episodes=20)
    assert run.evaluation.mean >= 0.95


def test_trpo_differentiates_twice_through_a_cnn():
    run = train("trpo", lambda: Echo(*IMAGE, *BIT), steps=64, n_steps=8, batch_size=64, n_epochs=1)
    assert run.metrics[0]["step_rejected"] == 0
    assert 0 < run.metrics[0]["kl"] <= 0.01


def test_a_shared_encoder_learns_and_resumes():
    def make():
        return Echo(*IMAGE, *BIT)

    run = train("ppo", make, steps=40_000, target=0.95, eval_episodes=20, share_encoder=True, out="run")
    assert run.evaluation.mean >= 0.95
    assert 0.3 < run.value(IMAGE[1][0]) < 1.1
    assert plaudit.resume("run", make, steps=run.steps + 1, quiet=True).evaluation.mean >= 0.95


def test_a_space_with_no_fixed_size_is_named_and_can_be_dropped():
    def make():
        return Strict(spaces.Dict(view=spaces.Discrete(2), notes=spaces.Tuple([spaces.Text(5)])), spaces.Discrete(2))

    with pytest.raises(plaudit.UsageError, match=r"observation\['notes'\]\[0\] is a Text.*ignore_keys='notes'"):
        train("a2c", make)
    train("a2c", make, steps=40, ignore_keys="notes", out="run")
    assert plaudit.evaluate(plaudit.load("run"), make, episodes=3).mean == 1
