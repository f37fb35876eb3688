"""What a study decides before it trains anything."""

import dataclasses
import json
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import gymnasium
import pytest
from toy_hosts import Counter

import plaudit
from plaudit.cli.main import main
from plaudit.storage.run_folder import RunFolder
from plaudit.studies.execution.mirror import Watcher, apply
from plaudit.studies.execution.pool import Pool
from plaudit.studies.grid import Grid
from plaudit.studies.study_file import read_study
from plaudit.studies.study_folder import StudyFolder


def tasks_of(variants, envs="CartPole-v1", **settings):
    grid = Grid.of(variants, envs, settings)
    with closing(StudyFolder("study")) as folder:
        tasks = folder.tasks(grid.cells())
        folder.label(list(grid.variants))
    return tasks


def paths(tasks):
    return [task.folder.relative_to("study").as_posix() for task in tasks]


@pytest.mark.parametrize(("jobs", "buffer_size", "workers"), [(None, 1000, 8), (None, 5 * 10**7, 2), (6, 5 * 10**7, 6)])
def test_no_more_workers_start_than_their_replays_leave_room_for(monkeypatch, jobs, buffer_size, workers):
    # Pendulum's transition takes 34 bytes, so with the larger replay a worker needs 0.6 + 1.7 GB.
    for name, value in {"usable_cores": lambda: 16, "free_bytes": lambda: 5 * 10**9, "start_worker": Mock}.items():
        monkeypatch.setattr(f"plaudit.studies.execution.pool.{name}", value)
    (task,) = tasks_of("sac", "Pendulum-v1", seeds=1, buffer_size=buffer_size)
    pool, started = Pool(jobs), 0
    pool.check([task])
    while pool.has_room:
        pool.start(task)
        started += 1
    assert started == workers


def begin(tasks):
    for task in tasks:
        RunFolder(task.folder).write_config(task.plan.config())


def test_only_compiled_on_policy_seeds_are_batched_and_first_seeds_go_first():
    tasks = tasks_of(["ppo", "sac"], {"twin": "CartPole-v1", "host": Counter}, seeds=[3, 4, 5])
    assert paths(tasks) == [
        *("ppo/twin/seeds-3-4", "sac/twin/seed-3", "ppo/host/seed-3", "sac/host/seed-3"),
        *("ppo/twin/seed-5", "sac/twin/seed-4", "ppo/host/seed-4", "sac/host/seed-4"),
        *("sac/twin/seed-5", "ppo/host/seed-5", "sac/host/seed-5"),
    ]
    assert {(task.plan.options.steps, task.plan.options.n_workers) for task in tasks} == {(100_000, 0)}
    assert tasks[2].plan.config()["env_name"] == "host"


def test_a_study_grows_round_what_it_has_begun():
    begin(tasks_of("ppo", seeds=2))
    assert paths(tasks_of(["a2c", "ppo"], seeds=7)) == [
        *("a2c/CartPole-v1/seeds-0-4", "ppo/CartPole-v1/seeds-0-1"),
        *("a2c/CartPole-v1/seeds-5-6", "ppo/CartPole-v1/seeds-2-4", "ppo/CartPole-v1/seeds-5-6"),
    ]
    assert json.loads(Path("study/ppo/variant.json").read_text()) == {"name": "ppo", "order": 1}


def test_a_changed_variant_is_refused_even_for_other_seeds():
    begin(tasks_of({"mine": plaudit.PPO(gamma=0.9)}, seeds=2))
    assert tasks_of({"mine": {"algorithm": "ppo", "gamma": "0.9"}}, seeds=2, save_every=5)
    with pytest.raises(plaudit.UsageError, match=r"mine on CartPole-v1 .* gamma was 0\.9 and is now 0\.8"):
        tasks_of({"mine": plaudit.PPO(gamma=0.8)}, seeds=[7])
    with pytest.raises(plaudit.UsageError, match=r"gamma was 0\.9 and is now"):  # leaving it out is a change too
        tasks_of({"mine": "ppo"})
    with pytest.raises(plaudit.UsageError, match="steps was 100000 and is now 5000"):
        tasks_of({"mine": plaudit.PPO(gamma=0.9)}, steps=5000)


def test_any_name_gets_a_folder_of_its_own_inside_the_study():
    names = ["<script>", "=1+1", "a/b", "a b", "A/B", "../..", "β", "γ", "nul", "report.html", "x" * 300]
    folders = [task.folder.parents[1] for task in tasks_of(dict.fromkeys(names, "ppo"), seeds=1)]
    assert {folder.resolve().parent for folder in folders} == {Path("study").resolve()}
    assert len({folder.name.lower() for folder in folders} - {"nul", "report.html"}) == len(names)
    assert [json.loads((folder / "variant.json").read_text())["name"] for folder in folders] == names
    assert tasks_of({"γ": "ppo"}, seeds=1)[0].folder.parents[1] == folders[7]


def test_a_study_has_one_writer_and_spares_other_folders():
    with closing(StudyFolder("study")), pytest.raises(plaudit.FileError, match="Another study is writing"):
        StudyFolder("study")
    Path("study/results.csv").write_text("mine")
    with pytest.raises(plaudit.FileError, match=r"holds results\.csv"):
        StudyFolder("study")
    Path("study/study.json").write_text('{"format_version": 1, "variants": {"ppo": "../x"}, "envs": {}}')
    with pytest.raises(plaudit.FileError, match="outside the study"):
        StudyFolder("study")


def test_the_layers_of_a_study_file():
    Path("files").mkdir()
    Path("files/tuned.yaml").write_text("gamma: 0.5\nn_epochs: 3\n")
    Path("files/study.yaml").write_text(
        "Steps: 2k\ngamma: 0.6\n"
        "envs:\n  CartPole-v1:\n  heavy: {env: Pendulum-v1, env-kwargs: {g: 20}, gamma: 0.7, steps: 3k}\n"
        "variants:\n  ppo: {config: tuned.yaml}\n  No: {algorithm: a2c, gamma: 0.8}\n"
    )
    cells = read_study("files/study.yaml").cells()
    assert [(cell.subject, cell.plan.algorithm.gamma, cell.plan.options.steps) for cell in cells] == [
        *(("ppo on CartPole-v1", 0.6, 2000), ("No on CartPole-v1", 0.8, 2000)),
        *(("ppo on heavy", 0.7, 3000), ("No on heavy", 0.8, 3000)),
    ]
    assert (cells[2].plan.algorithm.n_epochs, cells[2].plan.source.env_kwargs) == (3, {"g": 20})


def test_the_ppo_table_has_the_papers_variants_and_settings():
    grid = read_study(Path(__file__).parents[2] / "examples" / "ppo-table-1.toml")
    assert len(grid.envs.keys() & gymnasium.registry.keys()) == 7
    plans = [cell.plan for cell in dataclasses.replace(grid, envs={"any": {"env": "Pendulum-v1"}}).cells()]
    settings = [plan.algorithm.values() for plan in plans]
    assert [each["clip_range"] for each in settings[:4]] == [None, 0.1, 0.2, 0.3]
    assert [(each["beta"], each["adaptive_kl"]) for each in settings[4:]] == [
        *((1, target) for target in (0.003, 0.01, 0.03)),
        *((beta, None) for beta in (0.3, 1, 3, 10)),
    ]
    shared = {(each["n_envs"], each["n_steps"], each["batch_size"], each["learning_rate"]) for each in settings}
    assert shared == {(1, 2048, 64, 3e-4)}
    assert {(plan.seeds, plan.options.steps, plan.preset) for plan in plans} == {((0, 1, 2), 10**6, None)}


ENVS = 'envs = ["CartPole-v1"]\n'


@pytest.mark.parametrize(
    ("line", "file", "complaint"),
    [
        ("compare ppo PPO --env CartPole-v1", "", "More than one variant is called 'ppo'"),
        ("compare --env CartPole-v1", "", "at least one variant"),
        ("compare ppo a2c --env CartPole-v1 --clip-range 0.1", "", "a2c on CartPole-v1: a2c has no setting"),
        ("compare ppo ddpg --env Pendulum-v1 Acrobat-v1", "", "Did you mean 'Acrobot-v1'"),
        ("compare ppo --env CartPole-v1 --seeds 0", "", "seeds must be a count"),
        ("compare ppo --env CartPole-v1 --jobs 0", "", "jobs must be"),
        ("study s.toml", 'variants = ["ppo"]', "s.toml: it has no envs"),
        ("study s.toml", ENVS + "[variants.clip-0.2]\nalgorithm = 'ppo'", "needs quotes"),
        ("study s.toml", ENVS + "[variants.short]\ngamma = 0.9", "Give algorithm among its settings"),
        ("study s.toml", ENVS + "[variants.ppo]\ngama = 0.9", "Did you mean 'gamma'"),
        ("study s.toml", ENVS + "[variants.ppo]\nout = 'x'", "out cannot be set"),
        ("study s.toml", ENVS + "[[variants]]\nalgorithm = 'ppo'", "Put settings under a name"),
        ("study s.toml --env Acrobot-v1", ENVS + 'variants = ["ppo"]', "env belongs only in"),
        ("study s.toml --only pp", ENVS + 'variants = ["ppo"]', "no variant 'pp'. Did you mean 'ppo'"),
        ("tune ppo CartPole-v1 --search gama=0.9..1", "", "Did you mean 'gamma'"),
        ("tune ppo CartPole-v1 --search gamma=0.9..2", "", "gamma must be"),
        ("tune ppo CartPole-v1 --search gamma=0.99..0.9", "", "must rise"),
        ("tune ppo CartPole-v1 --search ent_coef=0..1:log", "", "cannot have the scale 'log'"),
        ("tune ppo CartPole-v1 --search n_steps=32,64", "", "such as 32/64/128"),
        ("tune ppo CartPole-v1 --search gamma=0.9..1 --gamma 0.9", "", "both given a value and searched"),
        ("tune ppo CartPole-v1 --only n_steps", "", "Give its range"),
        ("tune ppo CartPole-v1 --target 400", "", "Leave out target"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(line, file, complaint, capsys):
    Path("s.toml").write_text(file)
    assert main([*line.split(), "--out", "study"]) == 1
    assert complaint in capsys.readouterr().err
    assert not Path("study").exists()


def test_a_mirror_gets_data_before_the_index_and_deletes_after_it(tmp_path):
    there, here = tmp_path / "there", tmp_path / "here"
    (there / "checkpoint").mkdir(parents=True)
    watcher = Watcher(there)

    def sync(*names):
        for name in names:
            (there / name).write_text(str(names))
        files = list(watcher.changes())
        for file in files:
            apply(file, here)
        return [file.name.removeprefix("checkpoint/") for file in files]

    index = "checkpoint/index.safetensors"
    assert sync(index, "checkpoint/old", "config.json", ".lock") == ["config.json", "old", "index.safetensors"]
    (there / "checkpoint/old").unlink()
    assert sync("done", index, "checkpoint/new") == ["new", "index.safetensors", "old", "done"]
    assert sorted(path.name for path in (here / "checkpoint").iterdir()) == ["index.safetensors", "new"]
    assert sync() == []
