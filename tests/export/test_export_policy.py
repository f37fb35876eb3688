import dataclasses
import json

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces as gym
from hypothesis import given, settings
from hypothesis import strategies as st

from plaudit.core.errors import PlauditError, UsageError
from plaudit.core.spaces import Space, Spaces
from plaudit.export import primitives
from plaudit.export.policy import export_policy
from plaudit.policies.architecture import Architecture
from plaudit.policies.policy import Policy
from plaudit.policies.senses import Scaling, Senses, initial_moments

VECTOR = gym.Box(-2, 2, (3,))


def make_policy(observation, action, masked=False, family="gaussian", **choices):
    """A policy with statistics and weights that are far from their initial values."""
    spaces = Spaces(Space.of(observation, "observation"), Space.of(action, "action"), masked)
    architecture = Architecture().with_values(**{"net_arch": (8,), "memory_size": 4} | choices)
    rng = np.random.default_rng(0)
    actor = jax.tree.map(
        lambda weight: (weight + rng.normal(0, len(weight) ** -0.5 / 2, weight.shape)).astype(np.float32),
        architecture.make_actor(spaces, rng, family),
    )
    scalings = tuple(
        moments and Scaling(moments.mean + 0.5, moments.variance * 2)
        for moments in initial_moments(spaces.observation, architecture.normalize_observations)
    )
    return Policy(Senses(scalings, spaces.observation, architecture.frame_stack), actor, spaces, architecture)


def with_last_layer(policy, weight, bias):
    *hidden, last = policy.actor.head.layers
    last = dataclasses.replace(
        last, weight=np.broadcast_to(np.float32(weight), last.weight.shape), bias=np.float32([bias])
    )
    head = dataclasses.replace(policy.actor.head, layers=(*hidden, last))
    return dataclasses.replace(policy, actor=dataclasses.replace(policy.actor, head=head))


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    def export(policy):
        path = tmp_path_factory.mktemp("export") / "policy.onnx"
        export_policy(policy, path)
        return onnxruntime.InferenceSession(path)

    return export


def signature(arguments):
    return {each.name: (each.type.removeprefix("tensor(")[:-1], *each.shape) for each in arguments}


def assert_acts_as_predict(session, policy):
    """Play one environment as a deployed program would, feeding the file its own memory."""
    observation_space, action_space = policy.observation_space, policy.action_space
    observation_space.seed(0)
    names = [each.name for each in session.get_inputs()]
    memory, state, n_parts = policy.initial_memory(1), None, len(policy.spaces.action.parts)
    for _ in range(4):
        observation = observation_space.sample()
        parts = [np.float32(part)[None] for part in policy.spaces.observation.split(observation)]
        outputs = session.run(None, dict(zip(names, [*parts, *memory], strict=True)))
        action, memory = [output[0] for output in outputs[:n_parts]], outputs[n_parts:]
        expected, state = policy.predict(observation, state)
        assert action_space.contains(policy.spaces.action.join(action))
        for actual, wanted in zip(action, policy.spaces.action.split(expected), strict=True):
            np.testing.assert_allclose(actual, wanted, atol=1e-3, strict=True)


LEAVES = [
    gym.Box(-1, 3, (2,)),
    gym.Box(2, 10, (2, 2), np.float64),
    gym.Box(-np.inf, np.inf, (1,)),
    gym.Box(np.float32([0, -np.inf]), np.float32([np.inf, 4])),
    gym.Box(-3, 4, (2,), np.int64),
    gym.Box(0, 200, (3,), np.uint8),
    gym.Discrete(1),
    gym.Discrete(3, start=-1),
    gym.MultiDiscrete([[2, 3], [4, 5]]),
    gym.MultiDiscrete([3, 3], np.int8, start=[5, -2]),
    gym.MultiBinary(3),
]
SPACES = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=2).map(gym.Tuple)
        | st.dictionaries(st.sampled_from("ab"), inner, min_size=1).map(gym.Dict)
    ),
    max_leaves=3,
)


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(SPACES, SPACES, st.booleans(), st.sampled_from([1, 3]))
def test_any_spaces(export, observation, action, normalize, frame_stack):
    policy = make_policy(observation, action, normalize_observations=normalize, frame_stack=frame_stack)
    assert_acts_as_predict(export(policy), policy)


def custom_network(in_size, out_size, key):
    return eqx.nn.MLP(in_size, out_size, 8, 1, jax.nn.gelu, key=key)


def custom_encoder(shape, key):
    layers = [eqx.nn.Conv2d(shape[2], 2, 3, key=key), eqx.nn.MaxPool2d(2, 2)]
    return eqx.nn.Sequential([eqx.nn.Lambda(jnp.transpose), *layers, eqx.nn.Lambda(jnp.ravel)])


@pytest.mark.parametrize(
    ("observation", "action", "choices"),
    [
        (gym.Tuple(LEAVES), gym.Tuple(LEAVES), {}),
        (VECTOR, gym.Box(2, 10, (2,)), {"family": "squashed", "activation": "relu"}),
        (VECTOR, gym.Box(2, 10, (2,)), {"family": "deterministic", "activation": "elu"}),
        (VECTOR, VECTOR, {"recurrent": "gru"}),
        (VECTOR, VECTOR, {"recurrent": "lstm", "frame_stack": 2}),
        (gym.Box(0, 255, (3, 12, 10), np.uint8), VECTOR, {"frame_stack": 2}),
        (
            gym.Dict(camera=gym.Box(0, 1, (36, 40, 1)), secret=VECTOR),
            VECTOR,
            {"critic_only_keys": ("secret",)},
        ),
        (gym.Box(0, 255, (8, 8), np.uint8), VECTOR, {"network": custom_network, "encoder": custom_encoder}),
    ],
    ids=["every leaf", "squashed", "deterministic", "gru", "lstm", "stacked images", "large cnn", "custom"],
)
def test_every_kind_of_network(export, observation, action, choices):
    policy = make_policy(observation, action, **choices)
    assert_acts_as_predict(export(policy), policy)


def test_the_names_and_types_of_a_plain_policy(export):
    policy = make_policy(VECTOR, gym.Discrete(2))
    session = export(policy)
    assert signature(session.get_inputs()) == {"observation": ("float", "batch", 3)}
    assert signature(session.get_outputs()) == {"action": ("int64", "batch")}
    assert Spaces.from_json(json.loads(session.get_modelmeta().custom_metadata_map["spaces"])) == policy.spaces


def test_the_names_and_types_with_structure_masks_and_memory(export):
    observation = gym.Dict(gear=gym.Discrete(3), arm=gym.Tuple([VECTOR]))
    action = gym.Dict(grip=gym.MultiBinary(2), push=gym.Box(0, 1, (1,), np.float64))
    session = export(make_policy(observation, action, masked=True, recurrent="lstm"))
    assert signature(session.get_inputs()) == {
        "observation.arm.0": ("float", "batch", 3),
        "observation.gear": ("float", "batch"),
        "action_mask": ("bool", "batch", 4),
        "memory.0": ("float", "batch", 4),
        "memory.1": ("float", "batch", 4),
    }
    assert signature(session.get_outputs()) == {
        "action.grip": ("int8", "batch", 2),
        "action.push": ("double", "batch", 1),
        "next_memory.0": ("float", "batch", 4),
        "next_memory.1": ("float", "batch", 4),
    }


def test_masks_are_obeyed(export):
    masks, choice = np.array([[1, 1, 1], [0, 1, 1], [0, 1, 0]]), gym.Discrete(3, start=-1)
    apart = with_last_layer(make_policy(VECTOR, choice, masked=True), 0, [9, 0, 5])
    inputs = {"observation": np.zeros((3, 3), np.float32), "action_mask": masks.astype(bool)}
    assert export(apart).run(None, inputs)[0].tolist() == [-1, 1, 0]

    within = with_last_layer(make_policy(gym.Dict(action_mask=gym.MultiBinary(3)), choice, True), 0, [9, 0, 5])
    inputs = {"observation.action_mask": masks.astype(np.float32)}
    assert export(within).run(None, inputs)[0].tolist() == [-1, 1, 0]


def test_a_near_tie_may_go_either_way(export, monkeypatch):
    monkeypatch.setitem(primitives.RULES, "argmax", primitives.RULES["argmin"])
    policy = make_policy(VECTOR, gym.Discrete(2, start=4))
    export(with_last_layer(policy, 0, [1e-6, 0]))
    with pytest.raises(PlauditError, match="another action than predict"):
        export(with_last_layer(policy, 0, [0.01, 0]))


@pytest.mark.parametrize(("choices", "output"), [({}, "action"), ({"recurrent": "gru"}, "next_memory.0")])
def test_a_wrong_translation_is_caught_and_the_old_file_stays(tmp_path, monkeypatch, choices, output):
    monkeypatch.setitem(primitives.RULES, "tanh", primitives.RULES["erf"])
    path = tmp_path / "policy.onnx"
    path.write_text("old")
    with pytest.raises(PlauditError, match=f"{output}.*no file was written"):
        export_policy(make_policy(VECTOR, VECTOR, **choices), path)
    assert path.read_text() == "old"


def test_keys_whose_names_would_clash(export):
    with pytest.raises(UsageError, match=r"observation\.a\.b"):
        export(make_policy(gym.Dict({"a.b": VECTOR, "a": gym.Dict(b=VECTOR)}), VECTOR))
