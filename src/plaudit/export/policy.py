"""Writes a policy as an ONNX file: the whole way from a raw observation to the environment's action."""

import json
from importlib.metadata import version
from typing import Any

import jax
import numpy as np

from plaudit.core.arrays import Array
from plaudit.core.records import Observation
from plaudit.export.check import check_against_predict
from plaudit.export.graph import to_onnx
from plaudit.export.names import named_inputs, named_outputs
from plaudit.policies.policy import Policy
from plaudit.storage.atomic import PathLike, atomic_write


def export_policy(policy: Policy, path: PathLike) -> None:
    """Write the deterministic policy, once ONNX Runtime has shown that the file acts as `predict` does."""
    contents = _model(policy).SerializeToString()
    check_against_predict(policy, contents)
    atomic_write(path, contents)


def _model(policy: Policy) -> Any:
    spaces, memory = policy.spaces, policy.initial_memory(1)
    inputs = named_inputs(
        spaces,
        [jax.ShapeDtypeStruct(part.shape, np.float32) for part in spaces.observation.parts],
        jax.ShapeDtypeStruct((spaces.mask_size,), bool),
        [jax.ShapeDtypeStruct(array.shape[1:], array.dtype) for array in memory],
    )
    dtypes = named_outputs(spaces, [part.dtype for part in spaces.action.parts], [array.dtype for array in memory])

    def act(*arrays: Array) -> tuple[Array, ...]:
        first_memory = len(arrays) - len(memory)
        action, next_memory = policy.act(_observation(policy, arrays[:first_memory]), arrays[first_memory:])
        return (*policy.actor.codec.to_env(action), *next_memory)

    metadata = {"plaudit_version": version("plaudit"), "spaces": json.dumps(spaces.to_json())}
    return to_onnx(act, inputs, list(dtypes), metadata, dtypes)


def _observation(policy: Policy, arrays: tuple[Array, ...]) -> Observation:
    """The observation from its float32 parts, which a mask may follow."""
    spaces = policy.spaces
    parts = tuple(
        array.astype(part.stored_dtype) for part, array in zip(spaces.observation.parts, arrays, strict=False)
    )
    if spaces.mask_part is not None:
        return Observation(parts, arrays[spaces.mask_part].reshape(-1, spaces.mask_size) != 0)
    return Observation(parts, arrays[-1] if spaces.masked else None)
