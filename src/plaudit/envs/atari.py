"""The standard preprocessing of Atari games (Machado et al., 2018): 84x84 grey, four frames a step."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import AtariPreprocessing, StickyAction, TimeLimit

from plaudit.core.errors import UsageError, import_extra

FRAME_SKIP = 4


def is_atari(spec: EnvSpec, kwargs: dict[str, Any]) -> bool:
    """Whether this is an ALE game that shows its screen. One that shows its RAM is left as it is."""
    return str(spec.entry_point).startswith("ale_py") and (spec.kwargs | kwargs).get("obs_type") != "ram"


def make_atari(spec: EnvSpec, kwargs: dict[str, Any]) -> gymnasium.Env:
    import_extra("cv2", "atari")
    ale = import_extra("ale_py", "atari")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    skip = kwargs.get("frameskip", FRAME_SKIP)
    if not isinstance(skip, int):
        raise UsageError(f"frameskip must be one whole number for {spec.id}, not {skip!r}.")
    kwargs = {"obs_type": "grayscale"} | spec.kwargs | kwargs  # the cheapest frame: it is never used
    stickiness = kwargs.get("repeat_action_probability", 0.25)
    limit = kwargs.pop("max_episode_steps", -1)  # in steps, not in frames
    env = gymnasium.make(spec, **kwargs | {"frameskip": 1, "repeat_action_probability": 0.0})
    if stickiness:
        env = StickyAction(env, stickiness)
    env = AtariPreprocessing(_QuickSeeding(env), frame_skip=skip, noop_max=0 if kwargs.get("continuous") else 30)
    if limit == -1:
        limit = (kwargs.get("max_num_frames_per_episode") or 0) // skip
    return TimeLimit(env, limit) if limit else env


class _QuickSeeding(gymnasium.Wrapper):
    """Seeds NumPy's generator only, which draws the sticky actions and the opening no-ops.

    Seeding the emulator's own generator loads the game again, which takes as long as a short episode.
    """

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self.unwrapped.np_random = np.random.default_rng(seed)
        return self.env.reset(options=options)
