"""A Gymnasium vector environment, in any autoreset mode, brought to plaudit's convention."""

import copy
from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from plaudit.core.arrays import where_rows
from plaudit.core.errors import EnvError
from plaudit.core.masks import flat_mask
from plaudit.core.records import Observation, Parts, Snapshot, Step
from plaudit.core.spaces import MASK_KEY, Spaces
from plaudit.envs.faults import Fault, blame, cause, checked_reset, malformed_step
from plaudit.envs.probe import vector_mask_method
from plaudit.envs.reading import Columns, MaskPlace, Reader, mask_in, read_rewards
from plaudit.envs.seeds import episode_seed

ALL_ROWS = slice(None)


class VectorEnvs:
    """`HostEnvs` over a vector environment, which can neither pause a row nor replay an episode."""

    def __init__(
        self,
        name: str,
        env: VectorEnv,
        spaces: Spaces,
        mask_place: MaskPlace | None,
        key: bytes,
        closing: ExitStack,
    ) -> None:
        self.name = name
        self.n_envs = env.num_envs
        self.spaces = spaces
        self._env = env
        self._mask_place = mask_place
        self._mask_method = vector_mask_method(env) if mask_place == "method" else None
        self._key = key
        self._closing = closing
        self._batch_reader = Reader(spaces, self.n_envs, batched=True)
        self._row_reader = Reader(spaces, self.n_envs)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        # Resetting ended rows ourselves spares the fillers, but wrappers may not expect it.
        if self._mode is AutoresetMode.NEXT_STEP and type(env) is AsyncVectorEnv:
            self._mode = AutoresetMode.DISABLED
        if self._mode is AutoresetMode.SAME_STEP and isinstance(env.unwrapped, SyncVectorEnv):
            members = env.unwrapped.envs
            closing.callback(members.__setitem__, ALL_ROWS, list(members))
            members[:] = map(_KeepFinalObservation, members)
        self.has_fillers = self._mode is AutoresetMode.NEXT_STEP
        self._calls = 0
        self._steps = 0
        self._fillers_next = np.zeros(self.n_envs, bool)
        self._start: Columns | None = None  # the first observations, until a step is taken

    def reset(self) -> Observation:
        if self._start is None:
            seeds = [episode_seed(self._key, row, self._calls) for row in range(self.n_envs)]
            takes_list = isinstance(self._env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
            self._calls += 1
            self._fillers_next = np.zeros(self.n_envs, bool)
            try:
                self._start = self._reset(~self._fillers_next, seed=seeds if takes_list else seeds[0])
            except Exception as error:
                raise self._blame(f"at the reset before step {self._steps + 1}", error) from cause(error)
        return self._batch_reader.observation([column.copy() for column in self._start])

    def step(self, actions: Parts, active: np.ndarray | None = None) -> Step:
        self._calls += 1
        self._steps += 1
        self._start = None
        valid = ~self._fillers_next if active is None else ~self._fillers_next & active
        try:
            step = self._step(actions)
        except Exception as error:
            raise self._blame(f"at step {self._steps}", error) from cause(error)
        if valid.all():
            return step
        return step._replace(
            reward=np.where(valid, step.reward, np.float32(0)),
            terminated=step.terminated & valid,
            truncated=step.truncated | ~valid,
            valid=valid,
        )

    def snapshot(self) -> Snapshot:
        return Snapshot({}, {"calls": self._calls, "episodes": []}, {})

    def restore(self, snapshot: Snapshot) -> Observation | None:
        self._calls = snapshot.facts["calls"]  # so that the next reset has seeds that are new
        self._start = None
        return None

    def close(self) -> None:
        self._closing.close()

    def _step(self, actions: Parts) -> Step:
        parts = self.spaces.action.parts
        own_actions = [array.astype(part.dtype) for array, part in zip(actions, parts, strict=True)]
        result = self._env.step(self.spaces.action.join(own_actions))
        if not isinstance(result, tuple | list) or len(result) != 5:
            raise malformed_step(result)
        raw, paid, is_terminal, is_cut, info = result
        reward = read_rewards(paid, self.n_envs)
        terminated = np.array(is_terminal, bool).reshape(self.n_envs)
        ended = terminated | np.asarray(is_cut, bool).reshape(self.n_envs)
        restarted_already = self._mode is AutoresetMode.SAME_STEP
        current = reached = self._read(raw, info, acting=~ended | restarted_already)
        if self._mode is AutoresetMode.NEXT_STEP:
            self._fillers_next = ended
        elif ended.any() and restarted_already:
            reached = self._with_final_rows(current, ended, info)
        elif ended.any():
            first = self._reset(ended, options={"reset_mask": ended.copy()})
            current = [where_rows(ended, new, old) for new, old in zip(first, reached, strict=True)]
        observation = self._batch_reader.observation
        return Step(observation(current), observation(reached), reward, terminated, ended & ~terminated)

    def _reset(self, rows: np.ndarray, **arguments: Any) -> Columns:
        raw, info = checked_reset(self._env.reset(**arguments))
        return self._read(raw, info, acting=rows)

    def _read(self, raw: Any, info: Any, acting: np.ndarray) -> Columns:
        """Copy a batch. Only the rows that will be acted on must have a sound mask."""
        columns = self._batch_reader.empty()
        self._batch_reader.read(columns, ALL_ROWS, raw)
        self._batch_reader.check_finite(columns)
        if self._mask_place:
            masks = self._mask_method() if self._mask_method else mask_in(self._mask_place, raw, info)
            if self._mask_place == "observation":  # the only place where a tuple is one of parts, not of rows
                masks = flat_mask(masks, self.spaces, (self.n_envs,))
            for row in range(self.n_envs):
                try:
                    columns[-1][row] = self._row_reader.mask(_row_of(masks, row), ended=not acting[row])
                except Fault as fault:
                    raise Fault(str(fault), row) from None
        return columns

    def _with_final_rows(self, current: Columns, ended: np.ndarray, info: dict[str, Any]) -> Columns:
        if "final_obs" not in info:
            raise Fault("ended an episode without the info['final_obs'] that same-step autoreset promises.")
        columns = [column.copy() for column in current]
        for row in np.flatnonzero(ended).tolist():
            raw = _row_of(info["final_obs"], row)
            self._row_reader.read(columns, row, raw)
            if self._mask_place:
                final_info = {MASK_KEY: _row_of(mask_in("info", None, info.get("final_info")), row)}
                columns[-1][row] = self._row_reader.mask(mask_in(self._mask_place, raw, final_info), ended=True)
        self._row_reader.check_finite(columns)
        return columns

    def _blame(self, when: str, error: Exception) -> EnvError:
        return blame(self.name, error.row if isinstance(error, Fault) else None, when, error)


class _KeepFinalObservation(gymnasium.Wrapper):
    """Same-step autoreset keeps the final observation by reference, and the reset may write over it."""

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            observation = copy.deepcopy(observation)
        return observation, reward, terminated, truncated, info


def _row_of(batch: Any, row: int) -> Any:
    """One row of a value in a batched info, where a key with a leading underscore only marks presence."""
    if isinstance(batch, dict):
        markers = {f"_{key}" for key in batch}
        return {key: _row_of(value, row) for key, value in batch.items() if key not in markers}
    return None if batch is None else batch[row]
