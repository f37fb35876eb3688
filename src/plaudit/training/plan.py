"""Resolves what a run will do: the algorithm's defaults, then a preset, then a file, then keywords."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import plaudit
from plaudit.algorithms import ALGORITHMS, Algorithm, algorithm_named
from plaudit.core.cluster import workers_of
from plaudit.core.errors import UsageError
from plaudit.core.options import FEWEST_TARGET_EPISODES, MOST_SEEDS, RunOptions
from plaudit.core.settings import refuse_unknown
from plaudit.core.spaces import Spaces
from plaudit.experience.kinds import Replay
from plaudit.policies.architecture import CRITIC_SHAPE
from plaudit.policies.policy import Policy
from plaudit.runners.job import Job
from plaudit.storage.policy_file import load
from plaudit.training.cluster_defaults import cluster_defaults
from plaudit.training.presets import find_preset
from plaudit.training.sources import Source, require_fit, source_of

ROWS_IN_A_RUN = 100
MOST_STEPS_A_ROW, MOST_REPLAY_STEPS_A_ROW = 10_000, 1_000


@dataclass(frozen=True)
class Plan:
    algorithm: Algorithm
    options: RunOptions
    source: Source
    preset: str | None = None
    start_from: Policy | None = None
    client: Any = None  # of a Dask cluster. It is no setting, so that no file can make us connect anywhere

    @cached_property
    def seeds(self) -> tuple[int, ...]:
        first, seeds = self.options.seed, self.options.seeds
        count = 1 if seeds is None else len(seeds) if isinstance(seeds, tuple) else seeds
        if not 1 <= count <= MOST_SEEDS or (isinstance(seeds, tuple) and len(set(seeds)) < count):
            raise UsageError(
                f"seeds must be a count from 1 to {MOST_SEEDS:,}, or a list of different seeds; got {seeds}."
            )
        return seeds if isinstance(seeds, tuple) else tuple(range(first, first + count))

    @cached_property
    def job(self) -> Job:
        options = self.options
        settings = options.n_workers, options.step_timeout, options.device, self.start_from, options.twin
        return Job(self.algorithm, self.source, self.seeds, options.steps, *settings, self.client)

    @cached_property
    def log_every(self) -> int:
        most = MOST_REPLAY_STEPS_A_ROW if isinstance(self.algorithm.experience(), Replay) else MOST_STEPS_A_ROW
        usual = min(math.ceil(self.options.steps / ROWS_IN_A_RUN), most, self.options.eval_every or most)
        return self.options.log_every or usual

    @cached_property
    def eval_episodes(self) -> int:
        return max(self.options.eval_episodes, 0 if self.options.target is None else FEWEST_TARGET_EPISODES)

    @cached_property
    def evaluation_source(self) -> Source:
        """A source that evaluation can step without disturbing training. Once training is over, any will do."""
        copy = self.source.copy()
        if copy is None and (self.options.target is not None or self.options.eval_every):
            raise UsageError(
                f"{self.source.name} is one object that cannot be copied, so it cannot be evaluated while it "
                "trains. Pass a function that makes it, or leave target and eval_every out."
            )
        return copy or self.source

    @cached_property
    def stored_env(self) -> tuple[str | None, dict[str, Any]]:
        """The id and arguments that make the environment again, or (None, {}) if JSON cannot hold them."""
        kwargs = self.source.env_kwargs
        return (self.source.id, kwargs) if _is_json(kwargs) else (None, {})

    def config(self, seed: int | None = None) -> dict[str, Any]:
        """What config.json holds, for the whole run or for one of its seeds."""
        env, env_kwargs = self.stored_env
        run = self.options.to_json() | {"env_kwargs": env_kwargs or None}
        return {
            "plaudit_version": plaudit.__version__,
            "algorithm": self.algorithm.name,
            "env": env,
            "env_name": self.source.name,
            "seeds": list(self.seeds) if seed is None else [seed],
            "run": run if seed is None else run | {"seed": seed, "seeds": None},
            "settings": self.algorithm.to_json(),
        }


def resolve(
    algorithm: Any, env: Any, from_file: Mapping[str, Any], keywords: Mapping[str, Any], client: Any = None
) -> Plan:
    kind = algorithm_class(algorithm)
    own = algorithm.given if isinstance(algorithm, Algorithm) else {}
    chosen = {**from_file, **own, **keywords}
    option_names = RunOptions.declarations().keys()
    _refuse_strangers(chosen, kind)
    # Checked before the environment is made, which can be slow.
    options = RunOptions(**{name: value for name, value in chosen.items() if name in option_names})
    settings = kind(**{name: value for name, value in chosen.items() if name not in option_names}).given
    if options.target is not None and options.eval_episodes == 0:
        raise UsageError("target needs evaluation, which eval_episodes=0 turns off. Leave one of them out.")

    source = source_of(env, options.env_kwargs, options.ignore_keys)
    preset_name, preset = find_preset(_family(kind), source.id, source.is_atari) if options.preset else (None, {})
    options = RunOptions(**{name: preset[name] for name in preset if name in option_names} | options.given)
    implied = {name: preset[name] for name in preset if name in kind.declarations()}
    if source.fixed_n_envs:
        implied["n_envs"] = source.fixed_n_envs
    start = None
    if options.start_from:
        start = load(options.start_from, network=settings.get("network"), encoder=settings.get("encoder"))
        require_fit(start.spaces, source)
        for name, value in start.architecture.values().items():
            if name in kind.declarations() and name not in CRITIC_SHAPE:
                implied[name] = value
                if settings.get(name, value) != value:
                    raise UsageError(f"The policy to start from has {name}={value!r}. Leave {name} out.")

    if client is not None:
        options = options.with_values(twin=False)
        implied |= cluster_defaults(kind(**implied | settings), settings, options.n_workers or len(workers_of(client)))

    resolved = _without_inert(kind, implied, settings, source.spaces)
    if objection := resolved.objection(source.spaces):
        raise UsageError(f"{objection} These algorithms fit it: {', '.join(algorithms_that_fit(source.spaces))}.")
    return Plan(resolved, options, source, preset_name, start, client)


def algorithm_class(algorithm: Any) -> type[Algorithm]:
    if isinstance(algorithm, str):
        return algorithm_named(algorithm)
    kind = algorithm if isinstance(algorithm, type) else type(algorithm)
    if not issubclass(kind, Algorithm):
        raise UsageError(f"{algorithm!r} is not an algorithm. Give a name, such as 'ppo', or plaudit.PPO(...).")
    return kind


def _family(kind: type[Algorithm]) -> str:
    """The built-in algorithm whose presets apply: a user's change to PPO is compared on PPO's settings."""
    return next((parent.name for parent in kind.__mro__ if parent in ALGORITHMS.values()), kind.name)  # type: ignore[attr-defined]


def _refuse_strangers(chosen: Mapping[str, Any], kind: type[Algorithm]) -> None:
    known = [*kind.declarations(), *RunOptions.declarations()]
    if "cluster" in chosen:
        raise UsageError("A file of settings cannot name a cluster. Take it out, and give --cluster or cluster=.")
    for name in chosen:
        owners = [other.name for other in ALGORITHMS.values() if name in other.declarations()]
        if owners and name not in known:
            raise UsageError(f"{kind.name} has no setting {name!r}; it belongs to {', '.join(owners)}. Leave it out.")
    refuse_unknown(chosen, [*known, "out", "config", "quiet", "callback", "cluster"], kind.name)


def _without_inert(kind: type[Algorithm], implied: dict[str, Any], chosen: dict[str, Any], spaces: Spaces) -> Algorithm:
    """A setting that would do nothing is dropped if a preset brought it, and refused if the user did."""
    inert, declared = kind(**implied | chosen).inert(spaces), kind.declarations()
    for name, reason in inert.items():
        if name in chosen and chosen[name] != declared[name].default:
            raise UsageError(f"{name}={chosen[name]!r} would do nothing, because {reason}. Change it or leave it out.")
    return kind(**{name: value for name, value in implied.items() if name not in inert} | chosen)


def algorithms_that_fit(spaces: Spaces) -> list[str]:
    return [name for name, kind in ALGORITHMS.items() if not kind().objection(spaces)]


def _is_json(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_json(item) for key, item in value.items())
    return all(map(_is_json, value)) if isinstance(value, list) else isinstance(value, str | int | float | None)
