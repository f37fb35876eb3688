"""From folders to a verdict, without drawing."""

import json
import shutil
from pathlib import Path

import pytest

from plaudit.studies.reports.curves import curve_of
from plaudit.studies.reports.grid import arrange
from plaudit.studies.reports.results_file import result_rows
from plaudit.studies.reports.runs import find_runs
from plaudit.studies.reports.standings import rank
from plaudit.studies.reports.verdict import judge


def conclude(measure=None):
    runs, problems = find_runs([Path()])
    grid = arrange(runs)
    standings = rank(grid, measure)
    return grid, standings, judge(grid, standings, problems)


@pytest.mark.parametrize(
    ("a", "b", "headline"),
    [
        (range(-10, -5), range(-20, -15), "a beats b"),
        (range(5), range(10, 15), "b beats a"),
        ([7, 8, 9], [1, 2, 3], "Too few seeds to tell which is best"),
        ([9], [1], "Too few seeds to tell which is best"),
        (range(1, 11), range(10), "a leads, but not clearly"),
        ([500] * 5, [500] * 5, "a and b tie"),
        ([500] * 4 + [280], [500] * 4 + [470], "a and b tie"),
    ],
)
def test_the_headline(write_variant, a, b, headline):
    write_variant("a", "a", a)
    write_variant("b", "b", b)
    assert conclude()[2].headline == headline


def test_a_win_that_is_clear_in_a_pair_is_not_among_many(write_variant):
    write_variant("a", "a", range(10, 15))
    for other in "bcdef":
        write_variant(other, other, range(5))
    assert conclude()[2].headline == "a leads, but not clearly"


def test_scores_are_normalised_on_each_environment(write_variant):
    for env, a, b in [("Big-v0", -1000, -3000), ("Small-v0", 2, 1), ("Tied-v0", 7, 7)]:
        write_variant("a", "a", [a], env=env)
        write_variant("b", "b", [b], env=env)
    assert [score.value for score in conclude()[1].iqm.values()] == pytest.approx([2.5 / 3, 0.5 / 3])


def test_a_variant_cannot_win_by_skipping_environments(write_variant):
    for name, envs in [("a", "XYZ"), ("b", "XY"), ("shirker", "X")]:
        for env in envs:
            write_variant(name, name, [len(name), 3], env=env)
    _, standings, verdict = conclude()
    assert (list(standings.iqm), standings.envs) == (["a", "b"], ["X", "Y"])
    assert ("shirker", "X") in standings.by_env
    assert {caution.rpartition(": ")[2] for caution in verdict.cautions} >= {"shirker.", "Z."}


def test_variants_with_no_environment_in_common(write_run):
    write_run("a", 1)
    write_run("b", 2, algorithm="sac", env="B-v0")
    assert conclude()[2].headline == "No two variants share an environment"


def test_one_run_without_an_evaluation_puts_all_on_training_returns(write_variant):
    write_variant("a", "a", [10])
    write_variant("b", "b", [5], evaluated=False)
    _, standings, verdict = conclude()
    assert [score.value for score in standings.iqm.values()] == [9, 4]
    assert "every run is scored by its training return" in verdict.cautions[0]
    assert {name: score.value for name, score in conclude("evaluation")[1].iqm.items()} == {"a": 10}


def test_unfinished_runs_are_scored_only_if_nothing_else_can_be(write_variant, write_run):
    write_variant("a", "a", [10])
    write_variant("b", "b", [50], rows=2)
    _, standings, verdict = conclude()
    assert verdict.headline.startswith("So far")
    assert [score.value for score in standings.iqm.values()] == [49, 9]
    write_run("b/late", 3, seed=1)
    _, standings, verdict = conclude()
    assert [score.value for score in standings.iqm.values()] == [10, 3]
    assert verdict.cautions[0].startswith("Not finished: 1 of 3 runs, from b.")


def diverge(folder):
    (folder / "diverged.txt").touch()


def test_a_variant_cannot_win_by_diverging(write_variant, write_run):
    write_variant("steady", "steady", [50] * 5)
    write_variant("rash", "rash", [60, 60])
    for seed in (2, 3, 4):
        diverge(write_run(f"rash/{seed}", 11 * seed, seed, rows=2, evaluated=False))
    grid, standings, verdict = conclude()
    # The lowest row is seed 2's first, of 20. The middle three of (20, 20, 20, 60, 60) average 33.3.
    assert [standings.iqm[name].value for name in ("steady", "rash")] == pytest.approx([50, 100 / 3])
    assert [caution[:34] for caution in verdict.cautions] == ["Diverged: 3 of 10 runs, from rash."]
    rows = [row for row in result_rows(grid, Path()) if not row["finished"]]
    assert [(row["return"], row["measure"]) for row in rows] == [(20, "diverged")] * 3


def test_a_run_that_diverged_speaks_for_its_variant_only_once_the_rest_are_over(write_variant, write_run):
    for name in "ab":
        write_variant(name, name, [10])
    write_variant("c", "c", [99], rows=2)
    diverge(write_run("c/early", 0, seed=1, rows=0))
    assert list(conclude()[1].iqm) == ["a", "b"]
    diverge(Path("c/A-v0/seed-0"))
    assert {name: score.value for name, score in conclude()[1].iqm.items()} == {"a": 10, "b": 10, "c": 6}


def test_a_run_that_reached_its_target_is_finished(write_run):
    write_run("a", 475, rows=2, run={"target": 475})
    write_run("b", 474, rows=2, run={"target": 475})
    assert [(run.finished, run.evaluation) for run in find_runs([Path()])[0]] == [(True, 475), (False, None)]


def test_the_training_return_weighs_rows_by_their_episodes(write_run):
    rows = "steps,episodes,return\n1,50,1000\n2,80,1\n3,0,\n4,40,4\n5,7,nan\n6,9,99"  # the last is still being written
    (write_run("a", 0) / "metrics.csv").write_text(rows)
    (run,) = find_runs([Path()])[0]
    assert (run.training_return, run.steps) == (2, 5)


def test_names_hold_the_settings_that_differ_on_one_environment(write_run):
    write_run("1", 0, gamma=0.9, n_steps=8)
    write_run("2", 0, gamma=0.99, n_steps=8, run={"save_every": 1})
    write_run("3", 0, gamma=0.99, n_steps=64, env="B-v0")
    write_run("4", 0, algorithm="sac")
    write_run("5", 0, algorithm="sac", run={"env_kwargs": {"g": 2}})
    grid = conclude()[0]
    assert grid.variants == ["ppo gamma=0.9", "ppo gamma=0.99", "sac"]
    assert grid.envs == ["A-v0", "A-v0 g=2", "B-v0"]


def test_named_variants_keep_their_order_and_may_differ_in_the_environments_arguments(write_variant):
    write_variant("a", "moon", [1], order=1, run={"env_kwargs": {"g": 2}})
    write_variant("b", "no change", [2], order=0)
    grid = conclude()[0]
    assert (grid.variants, grid.envs) == (["no change", "moon"], ["A-v0"])


def test_namesakes_from_two_studies_are_pooled_only_if_alike(write_variant):
    write_variant("monday/a", "a", [1])
    write_variant("tuesday/a", "a", [2], gamma=0.5)
    assert conclude()[0].variants == ["a gamma=0.5", "a gamma=0.99"]


def test_a_copy_or_a_link_is_no_new_seed(write_run):
    shutil.copytree(write_run("a", 1), "copy")
    Path("a/loop").symlink_to(Path.cwd())
    grid, standings, _ = conclude()
    assert (standings.fewest_seeds("ppo"), len(grid.repeats)) == (1, 1)


def test_a_run_of_many_seeds_counts_each_once(write_run):
    config = json.loads((write_run("many/seed-3", 1, seed=3) / "config.json").read_text())
    Path("many/config.json").write_text(json.dumps(config | {"seeds": [3, 4], "run": {"steps": 400, "seeds": 2}}))
    assert [(run.seed, run.steps) for run in conclude()[0].runs] == [(3, 400), (4, 0)]


@pytest.mark.parametrize(
    ("file", "contents"),
    [
        ("config.json", b"{"),
        ("config.json", b'{"format_version": 1, "run": []}'),
        ("config.json", b'{"format_version": 99}'),
        ("metrics.csv", b"\xff\xfe"),
        ("metrics.csv", b"steps,return\n1,2\n3\n"),
        ("metrics.csv", b"steps,return\n2,2\n1,2\n"),
        ("metrics.csv", b"steps,return\n1,many\n"),
        ("variant.json", b"[]"),
    ],
)
def test_a_damaged_file_is_named_and_the_rest_are_kept(write_run, file, contents):
    write_run("good", 1)
    (write_run("bad", 1, seed=1) / file).write_bytes(contents)
    Path("config.json").write_text('{"of": "another program"}')
    runs, (problem,) = find_runs([Path()])
    assert str(Path("bad", file)) in problem
    assert [run.folder.name for run in runs] == ["bad"] * (file == "variant.json") + ["good"]


def test_a_curve_ends_where_most_seeds_have(write_run):
    for seed, (score, rows) in enumerate([(12, 2), (23, 3), (34, 4)]):
        write_run(str(seed), score, seed, rows=rows)
    curve = curve_of(find_runs([Path()])[0], "steps", "return")
    assert (curve.x[[0, -1]].tolist(), curve.mean[[0, -1]].tolist()) == ([100, 300], [20, 27])


def test_the_run_that_had_to_compile_looks_no_slower(write_run):
    for seed, start in enumerate([30, 1]):
        rows = f"steps,seconds,return\n1,{start},5\n2,{start + 2},7\n"
        (write_run(str(seed), 0, seed) / "metrics.csv").write_text(rows)
    curve = curve_of(find_runs([Path()])[0], "seconds", "return")
    assert (curve.x.tolist(), curve.mean.tolist()) == ([0, 2], [5, 7])


def test_a_seed_that_is_over_stays_in_the_mean(write_run):
    write_run("quick", 11, rows=2, run={"target": 10})
    write_run("slow", 5, seed=1)
    write_run("slow too", 5, seed=2)
    diverge(write_run("broken", -1, seed=3, rows=1))
    assert curve_of(find_runs([Path()])[0], "steps", "return").mean[-1] == (10 + 4 + 4 - 2) / 4
