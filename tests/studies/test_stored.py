"""A study and a search that an earlier release stored. Their policies were deleted, to keep them small."""

import shutil
from pathlib import Path

import pytest

import plaudit

STORED = Path(__file__).parents[1] / "stored" / "version-1"


@pytest.fixture(autouse=True)
def nothing_trains(monkeypatch):
    monkeypatch.setattr("plaudit.studies.execution.pool.start_worker", lambda: pytest.fail("a run was begun again"))


def test_a_study_is_found_done():
    shutil.copytree(STORED / "study", "study")
    variants = {"γ 0.9": plaudit.A2C(gamma=0.9), "a2c": "a2c"}
    config = "study/a2c/CartPole-v1/seeds-0-1/config.json"
    study = plaudit.compare(variants, "CartPole-v1", out="study", config=config, seeds=2, quiet=True)
    assert {name: score.value for name, score in study.report.standings.iqm.items()} == {"γ 0.9": 20.25, "a2c": 20}
    assert Path("study/results.csv").read_bytes() == (STORED / "study/results.csv").read_bytes()


def test_a_search_is_found_done():
    shutil.copytree(STORED / "search", "search")
    ranges = {"gamma": (0.9, 0.999, "horizon"), "gae_lambda": [0.9, 1.0]}
    options = {"search": ranges, "only": list(ranges), "trials": 2, "seeds": 2, "check_seeds": 2, "quiet": True}
    config = "search/check/untuned/CartPole-v1/seeds-100-101/config.json"
    tuning = plaudit.tune("a2c", "CartPole-v1", out="search", config=config, **options)
    assert (tuning.winner.number, tuning.settings) == (1, {"gamma": 0.9116, "gae_lambda": 1.0})
    assert "return 12.5 and the untuned 10.5" in tuning.verdict
