"""The settings of a run that are not its algorithm's. They live here so that `--help` need not import JAX."""

from collections.abc import Mapping
from typing import Any, Literal

from plaudit.core.settings import Settings, setting

FEWEST_TARGET_EPISODES = 20
MOST_SEEDS = 10_000


class RunOptions(Settings):
    steps: int = setting(100_000, "Environment steps to take, for each seed.", at_least=1, at_most=10**15)
    seed: int = setting(0, "The seed, or the first of them.", at_least=0, below=2**63)
    seeds: int | tuple[int, ...] | None = setting(
        None, "How many seeds to train at once, or a list of them.", at_least=0, below=2**63
    )
    target: float | None = setting(None, "Stop once an evaluation of at least 20 episodes reaches this mean return.")
    preset: bool | None = setting(True, "Start from the tuned settings for a known environment, if there are any.")
    start_from: str | None = setting(None, "A saved policy, or a run's folder, whose actor the run starts with.")
    env_kwargs: Mapping[str, Any] | None = setting(None, "Arguments for the environment.")
    ignore_keys: tuple[str, ...] = setting((), "Keys of the observation to leave out, such as text.")
    twin: bool = setting(True, "Train a stock classic-control id on its compiled twin. A cluster turns this off.")
    n_workers: int | None = setting(
        None,
        "Processes that step environments; 0 for this one. By default a step's cost decides, or a cluster's size.",
        at_least=0,
        at_most=1024,
    )
    step_timeout: float = setting(300.0, "Seconds after which a silent worker counts as hung.", above=0)
    device: Literal["cpu", "gpu"] | None = setting(None, "Where to learn. By default a GPU only for large work.")
    eval_episodes: int = setting(20, "Episodes in each evaluation; 0 turns evaluation off.", at_least=0, at_most=10**7)
    eval_every: int | None = setting(
        None, "Steps between evaluations. By default only the end is evaluated.", at_least=1
    )
    eval_max_steps: int | None = setting(
        None, "Where evaluation cuts an episode short. By default its time limit, or 10,000.", at_least=1
    )
    log_every: int | None = setting(
        None, "Steps between rows of metrics. By default 1% of the run, up to 10,000.", at_least=1
    )
    save_every: float = setting(60.0, "Seconds between checkpoints.", at_least=0)
    tensorboard: bool = setting(False, "Also log to TensorBoard, in the run's folder.")
