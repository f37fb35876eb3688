"""Runs an exported policy in ONNX Runtime beside `predict`, and objects if they differ."""

from typing import Any

import jax
import numpy as np

from plaudit.core.errors import PlauditError, import_extra
from plaudit.core.records import Observation
from plaudit.core.spaces import Part, Spaces
from plaudit.export.names import named_inputs, named_outputs
from plaudit.policies.actions import Choices, Ranges
from plaudit.policies.layers import Memory
from plaudit.policies.policy import Policy
from plaudit.policies.senses import Scaling

BATCH_SIZE, STEPS = 16, 4
TOLERANCE = 1e-3  # in the policy's own units; libraries add float32 numbers in different orders
TYPICAL_REACH = 3  # how far from 0 to sample an observation of which nothing else is known


def check_against_predict(policy: Policy, model: bytes) -> None:
    """Compare actions and memory on made-up observations, over several steps."""
    onnxruntime = import_extra("onnxruntime", "onnx")
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    rng, memory = np.random.default_rng(0), policy.initial_memory(BATCH_SIZE)
    with jax.default_matmul_precision("highest"):  # a GPU's default is coarser than the tolerance
        for _ in range(STEPS):
            memory = _check_step(policy, session, _sample(policy, rng), memory)


def _check_step(policy: Policy, session: Any, seen: Observation, memory: Memory) -> Memory:
    spaces, codec = policy.spaces, policy.actor.codec
    floats = [part.astype(np.float32) for part in seen.parts]
    outputs = session.run(None, named_inputs(spaces, floats, seen.mask, memory))
    actions, memories = outputs[: len(codec.parts)], outputs[len(codec.parts) :]

    action, state = policy.predict(spaces.observation.join(floats), memory, action_masks=seen.mask)
    # Rounding may decide a near tie either way, so a choice is also right if a nudge makes it the policy's.
    nudges = tuple(_nudge(part, taken) for part, taken in zip(codec.parts, actions, strict=True))
    nudged = codec.to_env(policy.acting(BATCH_SIZE)(seen, memory, nudges)[0])

    verdicts = named_outputs(
        spaces,
        list(map(_agrees, codec.parts, actions, spaces.action.split(action), nudged)),
        [np.allclose(*pair, TOLERANCE, TOLERANCE) for pair in zip(memories, state or (), strict=True)],
    )
    if wrong := [name for name, agrees in verdicts.items() if not agrees]:
        raise PlauditError(
            f"In ONNX Runtime the exported policy gives another {' and '.join(wrong)} than predict does, "
            "so no file was written. Check that its weights are finite, or deploy it with plaudit.load."
        )
    return state or ()


def _nudge(part: Choices | Ranges, taken: np.ndarray) -> np.ndarray:
    """Noise that favours the choices that were taken."""
    if isinstance(part, Ranges):
        return np.zeros((BATCH_SIZE, *part.noise_shape), np.float32)
    indices = (taken.astype(np.int64) - part.part.low).reshape(BATCH_SIZE, -1, 1)
    return np.float32(TOLERANCE) * (indices == np.arange(part.noise_shape[1]))


def _agrees(part: Choices | Ranges, taken: np.ndarray, predicted: np.ndarray, nudged: np.ndarray) -> bool:
    if isinstance(part, Choices):
        return bool(((taken == predicted) | (taken == nudged)).all())
    taken, predicted = (action.reshape(BATCH_SIZE, -1) for action in (taken, predicted))
    last_digit = 1 if part.is_whole else np.spacing(np.abs(predicted)) + np.spacing(np.abs(part.centre))
    taken, predicted = taken.astype(np.float64), predicted.astype(np.float64)
    scale = part.radius + np.abs(predicted - part.centre)
    return bool((np.abs(taken - predicted) <= TOLERANCE * scale + last_digit).all())


def _sample(policy: Policy, rng: np.random.Generator) -> Observation:
    spaces = policy.spaces
    pairs = zip(spaces.observation.parts, policy.senses.scalings, strict=True)
    parts = [_sample_part(part, scaling, rng).astype(part.stored_dtype) for part, scaling in pairs]
    if not spaces.masked and spaces.mask_part is None:
        return Observation(tuple(parts))
    mask = _sample_mask(spaces, rng)
    if spaces.mask_part is not None:
        replaced = parts[spaces.mask_part]
        parts[spaces.mask_part] = mask.reshape(replaced.shape).astype(replaced.dtype)
    return Observation(tuple(parts), mask)


def _sample_part(part: Part, scaling: Scaling | None, rng: np.random.Generator) -> np.ndarray:
    """Values like those of training, as far as the policy knows them. Others would saturate the network."""
    shape = (BATCH_SIZE, *part.shape)
    low, high = part.low.astype(np.float64), part.high.astype(np.float64)
    if part.is_discrete:
        return rng.integers(part.low, part.high.astype(np.int64), shape, endpoint=True)
    if scaling is not None:
        values = np.asarray(scaling.mean) + rng.standard_normal((BATCH_SIZE, part.size)) / np.asarray(scaling.gain)
        return values.reshape(shape).clip(low, high)
    middle, reach = np.clip(0, low, high), 255 if part.is_image else TYPICAL_REACH
    return rng.uniform(np.maximum(low, middle - reach), np.minimum(high, middle + reach), shape)


def _sample_mask(spaces: Spaces, rng: np.random.Generator) -> np.ndarray:
    """About half of the choices, and at least one for each element."""
    counts = [count for part in spaces.action.parts if part.is_discrete for count in part.choices]
    draws = [rng.random((BATCH_SIZE, count)) for count in counts]
    return np.concatenate([draw >= np.minimum(0.5, draw.max(1, keepdims=True)) for draw in draws], axis=1)
