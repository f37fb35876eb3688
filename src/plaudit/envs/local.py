"""Gymnasium environments stepped one after another, in this process. Workers run this same class."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np

from plaudit.core.errors import EnvError
from plaudit.core.records import Observation, Parts, Step
from plaudit.core.spaces import Spaces
from plaudit.envs.faults import Fault, blame, cause, checked_reset, malformed_step
from plaudit.envs.reading import (
    LARGEST_FLOAT32,
    MASK_METHOD,
    Columns,
    MaskPlace,
    Reader,
    mask_in,
    read_reward,
)
from plaudit.envs.replay import MOST_ACTION_BYTES, Episode, Replayable
from plaudit.envs.seeds import episode_seed

BLANKS_AT_ONCE = 256


class Copy:
    """One environment, and its episode so far."""

    def __init__(self, env: gymnasium.Env, row: int, number: int = 0, steps_before: int = 0) -> None:
        self.env = env
        self.row = row
        self.next_number = number
        self.steps_before = steps_before
        self.length = 0
        self.total_reward = 0.0
        self.actions = bytearray()
        self.begun = False

    def begin(self, seed: int) -> tuple[Any, dict[str, Any]]:
        self.next_number += 1
        self.steps_before += self.length
        self.length, self.total_reward, self.actions, self.begun = 0, 0.0, bytearray(), True
        return checked_reset(self.env.reset(seed=seed))

    def episode(self, columns: Columns) -> Episode:
        seen = b"".join(column[self.row].tobytes() for column in columns)
        digest = hashlib.blake2s(seen + self.total_reward.hex().encode(), digest_size=16).hexdigest()
        actions = bytes(self.actions) if len(self.actions) < MOST_ACTION_BYTES else b""
        return Episode(self.next_number - 1, self.steps_before, self.length, digest, actions)

    def when(self) -> str:
        if not self.length:
            return f"at the reset before step {self.steps_before + 1}"
        return f"at step {self.steps_before + self.length} (step {self.length} of its episode)"


class LocalEnvs(Replayable):
    """`HostEnvs` over a list of environments, which are the copies numbered from `first` on.

    `closing` holds whatever `close` should release.
    """

    def __init__(
        self,
        name: str,
        envs: Sequence[gymnasium.Env],
        spaces: Spaces,
        mask_place: MaskPlace | None,
        key: bytes,
        closing: ExitStack,
        first: int = 0,
    ) -> None:
        super().__init__(name, len(envs), spaces)
        self._copies = [Copy(env, row) for row, env in enumerate(envs)]
        self._mask_place = mask_place
        self._key = key
        self._closing = closing
        self._first = first
        self._reader = Reader(spaces, len(envs))
        self._blanks = _blank_results(len(envs))
        # As in a space's own samples, a Discrete action is a scalar and any other an array, even with no axis.
        parts = spaces.action.parts
        self._action_types = [part.dtype for part in parts]
        self._action_tails = [(...,) if part.kind != "discrete" and not part.shape else () for part in parts]
        self._is_action_plain = not (parts[0].path or self._action_tails[0])
        # The latest observations, as bytes: the cheapest copy there is, and safe from the caller.
        self._latest = [column.tobytes() for column in self._reader.empty()]

    def reset(self) -> Observation:
        self._calls += 1
        self._consistent = False
        columns = self._recall()
        self._begin(columns, [copy for copy in self._copies if copy.length or not copy.begun])
        return self._remember(columns)

    def step(self, actions: Parts, active: np.ndarray | None = None) -> Step:
        # Every step of training passes through here, so the usual case calls as few functions as it can.
        self._calls += 1
        self._consistent = False
        reader = self._reader
        reward, terminated, truncated = next(self._blanks)
        if active is None:
            copies, columns = self._copies, reader.empty()
        else:
            active = np.array(active, bool)
            copies, columns = [copy for copy in self._copies if active[copy.row]], self._recall()
            truncated = ~active
        ended = []
        own_actions = [*map(np.ndarray.astype, actions, self._action_types)]  # which environments may keep or alter
        try:
            for copy in copies:
                row = copy.row
                copy.length += 1
                if len(copy.actions) < MOST_ACTION_BYTES:
                    for array in own_actions:
                        copy.actions += array[row, ...].tobytes()
                result = copy.env.step(own_actions[0][row] if self._is_action_plain else self._nest(own_actions, row))
                try:
                    raw, paid, is_terminal, is_cut, info = result
                except (TypeError, ValueError):
                    raise malformed_step(result) from None
                reader.read(columns, row, raw)
                if not (isinstance(paid, float) and -LARGEST_FLOAT32 <= paid <= LARGEST_FLOAT32):
                    paid = read_reward(paid)
                reward[row] = paid
                copy.total_reward += paid
                if is_terminal or is_cut:
                    (terminated if is_terminal else truncated)[row] = True
                    ended.append(copy)
                if self._mask_place:
                    columns[-1][row] = self._mask(copy, raw, info, ended=is_terminal or is_cut)
            reader.check_finite(columns)
        except Exception as error:
            raise self._blame(copy, error) from cause(error)
        if not ended:
            observation = self._remember(columns)
            return Step(observation, observation, reward, terminated, truncated, active)
        restarted = [column.copy() for column in columns]
        self._begin(restarted, ended)
        return Step(self._remember(restarted), reader.observation(columns), reward, terminated, truncated, active)

    def episodes(self) -> list[Episode]:
        columns = self._recall()
        return [copy.episode(columns) for copy in self._copies]

    def rewind(self, episodes: list[Episode]) -> None:
        self._copies = [
            Copy(copy.env, copy.row, episode.number, episode.steps_before)
            for copy, episode in zip(self._copies, episodes, strict=True)
        ]

    def close(self) -> None:
        self._closing.close()

    def _nest(self, actions: list[np.ndarray], row: int) -> Any:
        pairs = zip(actions, self._action_tails, strict=True)
        return self.spaces.action.join([array[(row, *tail)] for array, tail in pairs])

    def _begin(self, columns: Columns, copies: list[Copy]) -> None:
        try:
            for copy in copies:
                raw, info = copy.begin(episode_seed(self._key, self._first + copy.row, copy.next_number))
                self._reader.read(columns, copy.row, raw)
                if self._mask_place:
                    columns[-1][copy.row] = self._mask(copy, raw, info, ended=False)
            self._reader.check_finite(columns)
        except Exception as error:
            raise self._blame(copy, error) from cause(error)

    def _mask(self, copy: Copy, raw: Any, info: Any, ended: bool) -> np.ndarray | bool:
        if self._mask_place != "method":
            return self._reader.mask(mask_in(self._mask_place, raw, info), ended)
        try:
            raw_mask = copy.env.get_wrapper_attr(MASK_METHOD)()
        except Exception:
            if not ended:  # few environments expect to be asked once the game is over
                raise
            raw_mask = None
        return self._reader.mask(raw_mask, ended)

    def _remember(self, columns: Columns) -> Observation:
        self._latest = [*map(np.ndarray.tobytes, columns)]
        self._consistent = True
        return self._reader.observation(columns)

    def _recall(self) -> Columns:
        return [
            np.frombuffer(data, dtype).reshape(shape).copy()
            for data, (shape, dtype) in zip(self._latest, self._reader.layout, strict=True)
        ]

    def _blame(self, copy: Copy, error: Exception) -> EnvError:
        if isinstance(error, Fault) and error.row is not None:
            copy = self._copies[error.row]
        return blame(self.name, self._first + copy.row, copy.when(), error)


def _blank_results(n_envs: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Zeros for each step's reward and two flags. A row of a block costs less than a new array."""
    while True:
        blocks = [np.zeros((BLANKS_AT_ONCE, n_envs), dtype) for dtype in (np.float32, bool, bool)]
        yield from zip(*blocks, strict=True)
