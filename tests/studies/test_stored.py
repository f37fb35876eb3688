"""A study and a search that 0.2.0 stored. Their policies were deleted, to keep them small.

Their settings are not today's preset's, as if that had changed since.
"""

import shutil
from functools import partial
from pathlib import Path

import pytest

import plaudit

STORED = Path(__file__).parents[1] / "stored" / "version-1"
OPTIONS = {"seeds": 2, "eval_episodes": 2, "log_every": 100, "quiet": True}
UPGRADED = "begun by another release.*n_envs was 2"


@pytest.fixture(autouse=True)
def nothing_trains(monkeypatch):
    monkeypatch.setattr("plaudit.studies.execution.pool.start_worker", lambda: pytest.fail("a run was begun again"))


def test_a_study_is_found_done():
    shutil.copytree(STORED / "study", "study")
    variants = {"γ 0.9": plaudit.A2C(gamma=0.9), "a2c": "a2c"}
    compare = partial(plaudit.compare, variants, "CartPole-v1", out="study", **OPTIONS)
    for _ in range(2):  # the first rewrites study.json
        with pytest.warns(UserWarning, match=UPGRADED):
            study = compare()
    assert {name: score.value for name, score in study.report.standings.iqm.items()} == {"γ 0.9": 20.25, "a2c": 20}
    assert Path("study/results.csv").read_bytes() == (STORED / "study/results.csv").read_bytes()
    with pytest.warns(UserWarning, match=UPGRADED), pytest.raises(plaudit.UsageError, match=": n_steps was 4 and"):
        compare(n_steps=9)


def test_a_search_is_found_done():
    shutil.copytree(STORED / "search", "search")
    ranges = {"gamma": (0.9, 0.999, "horizon"), "gae_lambda": [0.9, 1.0]}
    options = OPTIONS | {"search": ranges, "only": list(ranges), "trials": 2, "check_seeds": 2}
    for _ in range(2):
        with pytest.warns(UserWarning, match=UPGRADED):
            tuning = plaudit.tune("a2c", "CartPole-v1", out="search", **options)
    assert (tuning.winner.number, tuning.settings) == (1, {"gamma": 0.9116, "gae_lambda": 1.0})
    assert "return 12.5 and the untuned 10.5" in tuning.verdict
