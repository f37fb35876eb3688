"""Shows a policy at work: in a window, or as a video file."""

import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from plaudit.core import seeds
from plaudit.core.errors import UsageError, import_extra
from plaudit.core.options import RunOptions
from plaudit.envs.sources import EnvSource, env_source
from plaudit.policies.policy import Policy
from plaudit.storage.atomic import atomic_write
from plaudit.training.evaluation import Evaluation, episode_cap, play, policy_and_source

USUAL_FPS = 30
# Players slow down a GIF of over 50 frames a second. A palette for each frame lets frames stream through.
GIF_FILTER = "fps=25,split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def watch(
    policy: Policy | str | os.PathLike[str],
    env: Any = None,
    *,
    video: str | os.PathLike[str] | None = None,
    episodes: int = 1,
    seed: int = 0,
    max_steps: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Play episodes in a window, or into `video`, an .mp4 or .gif file, which needs no display."""
    options = RunOptions(seed=seed, eval_episodes=episodes, eval_max_steps=max_steps)
    policy, source = policy_and_source(policy, env, env_kwargs)
    if not isinstance(source, EnvSource) or not options.eval_episodes:
        raise UsageError("Watching needs a Gymnasium environment, and at least one episode.")
    if video is None and not has_display():
        raise UsageError("There is no display to open a window on. Name an .mp4 or .gif file as the video.")
    if video is not None and Path(video).suffix.lower() not in (".mp4", ".gif"):
        raise UsageError(f"{video} must end in .mp4 or .gif.")
    mode = "human" if video is None else "rgb_array"
    with closing(source.make_one(mode)) as shown:
        if shown.render_mode != mode:
            raise UsageError(f"{source.name} cannot be drawn: it needs render_mode={mode!r}, and a render method.")
        cap = episode_cap(source, options.eval_max_steps)

        def perform(env: gymnasium.Env) -> Evaluation:
            stream = seeds.stream(options.seed, seeds.EVALUATION)
            return play(policy, env_source(env, None, source.ignore_keys), options.eval_episodes, stream, cap)

        return perform(shown) if video is None else _film(shown, perform, Path(video))


class _Filmed(gymnasium.Wrapper):
    """Hands on a picture of the state before each step."""

    def __init__(self, env: gymnasium.Env, on_frame: Callable[[np.ndarray], None]) -> None:
        super().__init__(env)
        self._on_frame = on_frame

    def step(self, action: Any) -> Any:
        self._on_frame(np.asarray(self.env.render()))
        return self.env.step(action)


def _film(env: gymnasium.Env, perform: Callable[[gymnasium.Env], Evaluation], path: Path) -> Evaluation:
    ffmpeg = import_extra("imageio_ffmpeg", "video")
    env.reset()
    height, width, _ = np.shape(env.render())
    fps = env.metadata.get("render_fps") or USUAL_FPS
    settings: dict[str, Any] = {"macro_block_size": 2}
    if path.suffix.lower() == ".gif":
        settings = {
            "macro_block_size": 1,
            "codec": "gif",
            "pix_fmt_out": "pal8",
            "output_params": ["-vf", GIF_FILTER],
        }
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, f"video{path.suffix.lower()}")
        with closing(
            ffmpeg.write_frames(str(draft), (width, height), fps=fps, ffmpeg_log_level="error", **settings)
        ) as pipe:
            pipe.send(None)
            result = perform(_Filmed(env, lambda frame: pipe.send(np.ascontiguousarray(frame))))
        atomic_write(path, draft.read_bytes())
    return result
