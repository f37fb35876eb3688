from functools import partial

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces as gym
from helpers import spaces_of, train_small

import plaudit
from plaudit.core.records import Observation
from plaudit.policies.policy import Policy
from plaudit.policies.senses import Scaling, Senses, is_normalized
from plaudit.policies.tape import Tape, UnrecordableError

VECTOR = gym.Box(-3, 3, (4,))
CASES = {
    "gaussian": (VECTOR, gym.Box(2, 10, (2, 2)), "gaussian", {}),
    "float64": (VECTOR, gym.Box(-0.1, 0.7, (2,), np.float64), "squashed", {"activation": "relu"}),
    "whole": (VECTOR, gym.Box(0, 5, (2,), np.int16), "deterministic", {"activation": "elu"}),
    "memory": (gym.Discrete(5, start=2), gym.Discrete(3, start=-1), "gaussian", {"recurrent": "lstm"}),
    "nested": (
        gym.Dict(a=VECTOR, b=gym.Discrete(3)),
        gym.Tuple((gym.MultiBinary(3), VECTOR)),
        "gaussian",
        {"frame_stack": 3, "recurrent": "gru"},
    ),
}


def random_policy(spaces, family, settings, rng):
    architecture = plaudit.PPO(**settings).architecture()
    scalings = [Scaling.blank(part.size) if is_normalized(part) else None for part in spaces.observation.parts]
    senses = Senses(tuple(scalings), spaces.observation, architecture.frame_stack)
    policy = Policy(senses, architecture.make_actor(spaces, None, family), spaces, architecture)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape).astype(np.float32), policy)


def decide(policy, observation, memory, noise):
    action, memory = policy.act(observation, memory, noise)
    return action, policy.actor.codec.to_env(action), memory


@pytest.mark.parametrize("n", [1, 3])
@pytest.mark.parametrize("case", CASES)
def test_a_tape_acts_as_the_policy_does(case, n):
    observation_space, action_space, family, settings = CASES[case]
    spaces, rng, tape = spaces_of(observation_space, action_space, case == "memory"), np.random.default_rng(0), None
    for _ in range(2):
        policy = random_policy(spaces, family, settings, rng)
        memory = policy.initial_memory(n)
        for step in range(3):
            parts = [rng.uniform(2, 3, (n, *part.shape)).astype(part.stored_dtype) for part in spaces.observation.parts]
            mask = rng.permuted(np.tile([True, False, True], (n, 1)), axis=1) if spaces.masked else None
            arguments = Observation(tuple(parts), mask), memory, policy.numpy_noise(rng, n)
            tape = tape or Tape(decide, policy, *arguments)
            if step == 0:
                tape.load(policy)
            expected = decide(policy, *arguments)
            for got, wanted in zip(
                *map(jax.tree.leaves, (tape.run(jax.tree.leaves(arguments)), expected)), strict=True
            ):
                np.testing.assert_allclose(got.astype(wanted.dtype), wanted, rtol=1e-5, atol=1e-6, strict=True)
            memory = expected[2]


def test_what_a_tape_cannot_do_is_refused():
    with pytest.raises(UnrecordableError, match="sin"):
        Tape(lambda weights, x: jnp.sin(x), (), np.ones(2, np.float32))


class Picky(gymnasium.Env):
    observation_space = VECTOR

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        return np.zeros(4, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        return np.zeros(4, np.float32), 0.0, False, False, {}


@pytest.mark.parametrize(
    "space",
    [gym.Discrete(2, start=2**40), gym.Box(0.1, 0.1 + 1e-12, (2,), np.float64), gym.Box(-0.1, 0.7, (2,), np.float64)],
    ids=["far choices", "narrow range", "float64"],
)
def test_actions_beyond_32_bits_reach_the_environment_whole(space):
    assert train_small("a2c", partial(Picky, space), steps=40).steps == 40
