"""Actor-critic reinforcement learning, from REINFORCE to SAC.

Names are imported when first used, so that `plaudit --help` and worker processes start at once.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plaudit import maths as maths
    from plaudit.algorithms import A2C as A2C
    from plaudit.algorithms import A3C as A3C
    from plaudit.algorithms import DDPG as DDPG
    from plaudit.algorithms import PPO as PPO
    from plaudit.algorithms import QAC as QAC
    from plaudit.algorithms import SAC as SAC
    from plaudit.algorithms import TD3 as TD3
    from plaudit.algorithms import TRPO as TRPO
    from plaudit.algorithms import OneStepAC as OneStepAC
    from plaudit.algorithms import PPOPenalty as PPOPenalty
    from plaudit.algorithms import Reinforce as Reinforce
    from plaudit.algorithms import ReinforceBaseline as ReinforceBaseline
    from plaudit.storage.policy_file import load as load
    from plaudit.studies.comparing import compare as compare
    from plaudit.studies.comparing import study as study
    from plaudit.studies.lessons import explain as explain
    from plaudit.studies.reports import report as report
    from plaudit.studies.tuning.api import tune as tune
    from plaudit.training.api import resume as resume
    from plaudit.training.api import train as train
    from plaudit.training.evaluation import evaluate as evaluate

__version__ = "0.2.1"

_HOMES = {
    "algorithms": "A2C A3C DDPG PPO QAC SAC TD3 TRPO OneStepAC PPOPenalty Reinforce ReinforceBaseline",
    "algorithms.base": "Algorithm State",
    "core.errors": "PlauditError UsageError EnvError FileError ClusterError DivergedError",
    "core.protocols": "JaxEnv",
    "core.schedules": "Linear",
    "core.settings": "setting",
    "envs.compiled.brax": "from_brax",
    "experience.batch": "Batch",
    "experience.kinds": "Rollouts Episodes Replay",
    "export.policy": "export_policy",
    "policies.policy": "Policy",
    "storage.policy_file": "load",
    "studies.comparing": "compare study Study",
    "studies.lessons": "explain Lesson",
    "studies.reports": "report Report",
    "studies.tuning.api": "tune Tuning",
    "training.api": "train resume",
    "training.checking": "check",
    "training.evaluation": "evaluate Evaluation",
    "training.results": "Run Progress",
    "training.watching": "watch",
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

__all__ = ["maths", *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name == "maths":
        return importlib.import_module("plaudit.maths")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'plaudit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"plaudit.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
