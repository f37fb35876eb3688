import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from toy_hosts import Counter, Echo, Masked, Scripted, Trap, Walk, choices, play, seed

from plaudit.core.errors import EnvError
from plaudit.envs.sources import env_source


def test_an_environment_that_reuses_its_array_is_copied(open_envs):
    envs = open_envs(Counter, length=2)
    start = envs.reset()
    first, second = envs.step(choices(0)), envs.step(choices(0))
    pairs = [(start, first.next_observation), (first.observation, second.next_observation)]
    assert [(a.parts[0].item(), b.parts[0].item()) for a, b in pairs] == [(0, 1), (1, 2)]
    assert second.observation.parts[0].item() == 0
    assert (second.terminated.item(), second.truncated.item(), second.valid) == (False, True, None)


def test_termination_wins_over_truncation(open_envs):
    envs = open_envs(Counter, length=1, terminates=True)
    envs.reset()
    step = envs.step(choices(0))
    assert (step.terminated.item(), step.truncated.item()) == (True, False)


def test_a_reward_may_have_shape_one(open_envs):
    paid = iter([0.0, 1.0, 2.0])  # the first goes to the probe

    def make():
        reward = np.array([next(paid)])
        return gymnasium.wrappers.TransformReward(Counter(), lambda _: reward)

    envs = open_envs(make, 2)
    envs.reset()
    reward = envs.step(choices(0, 0)).reward
    assert (reward.tolist(), reward.dtype) == ([1, 2], np.float32)


def test_neighbouring_seeds_and_evaluation_share_no_stream():
    sequences = [seed(0), seed(1), seed(0).spawn(1)[0]]
    starts = [env_source(Walk).open(4, sequence, 0).reset().parts[0] for sequence in sequences]
    assert len(np.unique(np.concatenate(starts), axis=0)) == 12


def test_opening_again_repeats_the_run_even_on_an_instance():
    source, sequence = env_source(Walk()), seed()
    assert play(source.open(1, sequence), 30) == play(source.open(1, sequence), 30)
    assert sequence.n_children_spawned == 0


def test_actions_are_safe_from_the_environment(open_envs):
    envs = open_envs(Walk, 2)
    envs.reset()
    actions = np.zeros((2, 2), np.float32)
    envs.step((actions,))
    assert not actions.any()


def test_actions_arrive_inside_their_space(open_envs):
    action_space = spaces.Dict(
        pick=spaces.Discrete(3, start=-1),
        rest=spaces.Tuple([spaces.Box(2, 3, ()), spaces.MultiBinary((2, 2)), spaces.MultiDiscrete([2, 5])]),
    )
    env = Echo(spaces.Discrete(2), 0, action_space)
    play(open_envs(env), 30)
    assert all(action in action_space for action in env.actions)
    assert {action["pick"] for action in env.actions} == {-1, 0, 1}


def test_inactive_rows_are_paused_and_reset_spares_fresh_ones(open_envs):
    envs = open_envs(Walk, 2)
    start = envs.reset().parts[0]
    expected = start.copy()
    start[:] = 0  # the caller's to keep
    step = envs.step((np.zeros((2, 2), np.float32),), np.array([True, False]))
    assert step.valid.tolist() == [True, False]
    assert (step.reward[1], step.terminated[1], step.truncated[1]) == (0, False, True)
    assert (step.observation.parts[0] == expected).all(axis=1).tolist() == [False, True]
    again = envs.reset().parts[0]
    assert (again == expected).all(axis=1).tolist() == [False, True]
    assert (again[0] != step.observation.parts[0][0]).all()


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda o, *rest: (o * np.nan, *rest), r"non-finite observation: observation\[0\] is nan"),
        (lambda o, *rest: (np.array([1e300]), *rest), "fit in a float32"),
        (lambda o, *rest: (np.zeros(3), *rest), r"shape \(3,\), but its space declares shape \(1,\)"),
        (lambda o, *rest: ("high", *rest), "high"),
        (lambda o, r, *rest: (o, np.inf, *rest), "non-finite reward: inf"),
        (lambda o, r, *rest: (o, 1e300, *rest), "fit in a float32"),
        (lambda o, r, *rest: (o, None, *rest), "must be one number"),
        (lambda o, r, *rest: (o, np.ones(2), *rest), "must be one number"),
        (lambda o, r, done, cut, info: (o, r, done, info), "returned 4 values.*old Gym"),
    ],
)
def test_a_fault_names_the_environment_the_copy_the_step_and_the_cause(open_envs, spoil, words):
    spoils = iter([None, spoil, lambda *result: result])
    envs = open_envs(lambda: Scripted(next(spoils)), 2)
    with pytest.raises(EnvError, match=rf"Scripted \(copy 0\), at step 2 .*{words}"):
        play(envs, 2)


def test_an_exception_is_the_cause(open_envs):
    envs = open_envs(Trap, 2, how="raise")
    envs.reset()
    with pytest.raises(EnvError, match=r"Trap \(copy 1\), at step 1 .*valve is stuck") as caught:
        envs.step(choices(0, 1))
    assert isinstance(caught.value.__cause__, KeyError)


def test_four_values_inside_a_wrapper_get_the_same_advice(open_envs):
    envs = open_envs(gymnasium.wrappers.TimeLimit(Scripted(lambda *result: result[:4]), 5))
    with pytest.raises(EnvError, match="old Gym"):
        play(envs, 2)


@pytest.mark.parametrize("reset", [lambda seed: np.zeros(2), lambda: np.zeros(2)])
def test_an_old_reset_is_explained(open_envs, reset):
    env = Walk()
    env.reset = reset
    with pytest.raises(EnvError, match=r"Walk, at its first reset.*old Gym"):
        open_envs(env)


@pytest.mark.parametrize(
    ("space", "observation", "words"),
    [
        (spaces.Discrete(3, start=1), 0, "whole numbers from 1 to 3"),
        (spaces.Discrete(3), 2**32, "outside its space"),
        (spaces.Discrete(3), 1.5, "outside its space"),
        (spaces.MultiDiscrete([2, 4]), [2, 2], r"from 0 to \[1, 3\]"),
        (spaces.Box(0, 255, (2,), np.uint8), np.array([0.5, np.nan]), "outside its space"),
        (spaces.Dict(arm=spaces.Discrete(2)), {"leg": 0}, r"no observation\['arm'\]"),
    ],
)
def test_an_observation_that_cannot_be_stored_is_a_fault(open_envs, space, observation, words):
    with pytest.raises(EnvError, match=words):
        open_envs(Echo(space, observation)).reset()


@pytest.mark.parametrize("place", ["info", "observation", "method"])
def test_masks_are_found_and_may_be_empty_only_at_the_end(open_envs, place):
    envs = open_envs(lambda: gymnasium.Wrapper(Masked(place)))
    assert envs.spaces.masked
    assert envs.reset().mask.tolist() == [[True, False, True]]
    assert envs.step(choices(0)).observation.mask.tolist() == [[False, True, True]]
    last = envs.step(choices(1))
    assert last.next_observation.mask.tolist() == [[True, True, True]]
    assert last.observation.mask.tolist() == [[True, False, True]]
    with pytest.raises(EnvError, match=r"Masked \(copy 0\), at step 2 .*allows no action"):
        play(open_envs(Masked, place=place, length=5), 2)


def test_a_mask_of_the_wrong_size_is_a_fault(open_envs):
    with pytest.raises(EnvError, match=r"Masked.*has 2 entries.*needs 3"):
        open_envs(Masked, place="info", masks=[(1, 1)]).reset()
