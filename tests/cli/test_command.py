import json
import os
import re
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import pytest
from helpers import output_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from plaudit.algorithms import ALGORITHMS
from plaudit.cli.main import main

QUICK = "--no-preset --n-envs 4 --n-steps=32 --batch_size 48 --n-epochs 2 --eval-episodes 2"


@pytest.fixture
def command(capsys):
    def run(line):
        status = main(line.split())
        return status, *capsys.readouterr()

    return run


def test_from_training_to_deployment(command, monkeypatch):
    status, out, error = command(f"train PPO CartPole-v1 --steps 1k --tensorboard {QUICK}")
    assert status == 0
    assert re.search(
        r"1,024 steps in .* s; return .* \(95% interval .*, 2 episodes\)\nsaved in runs/ppo-CartPole-v1\n", out
    )
    assert "gamma=0.99" in error
    assert "\x1b" not in error
    folder = "runs/ppo-CartPole-v1"

    assert "2,048 steps" in command(f"resume {folder} --steps 2k --quiet")[1]
    events = EventAccumulator(f"{folder}/tensorboard").Reload()
    assert [event.step for event in events.Scalars("kl")] == list(range(128, 2049, 128))

    result = json.loads(command(f"evaluate {folder}/best.safetensors --episodes 5 --json")[1])
    assert result["interval"][0] <= result["mean"] == sum(result["returns"]) / 5
    assert command(f"export {folder} policy.onnx")[0] == 0
    assert Path("policy.onnx").stat().st_size > 4 * 64 * 64

    monkeypatch.setattr("plaudit.training.watching.has_display", lambda: False)
    assert command(f"watch {folder} --max-steps 8")[0] == command(f"watch {folder} --max-steps 8 --video a.GIF")[0] == 0
    assert imageio_ffmpeg.count_frames_and_secs(f"{folder}/policy.mp4")[0] == 8
    assert Path("a.GIF").read_bytes().startswith(b"GIF89a")


def test_negative_numbers_lists_and_environment_arguments(command):
    line = (
        f"train ppo Pendulum-v1 --steps 128 --target -1e4 --env-kwargs g=9.81 --net-arch 8 4 --out run --quiet {QUICK}"
    )
    _, out, error = command(line)
    config = json.loads(Path("run/config.json").read_text())
    assert (config["run"]["env_kwargs"], config["settings"]["net_arch"]) == ({"g": 9.81}, [8, 4])
    assert "target -10000 reached" in out
    assert not error


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("trian ppo CartPole-v1", "train"),
        ("train ppo", "ENV"),
        ("train pop CartPole-v1", "Did you mean 'ppo'"),
        ("train ppo cartpole", "CartPole-v1"),
        ("train ppo CartPole-v1 --gama 0.9", "Did you mean 'gamma'"),
        ("train ppo CartPole-v1 --gamma 2", "at most 1"),
        ("train ppo CartPole-v1 --gamma", "gamma must be a number"),
        ("train ppo CartPole-v1 --seed 1 --seed 2", "twice"),
        ("train ppo CartPole-v1 1000", "--name value"),
        ("train ppo CartPole-v1 --env-kwargs g", "KEY=VALUE"),
        ("train ppo CartPole-v1 --config absent.yaml", "absent.yaml"),
        ("train a3c CartPole-v1 --seeds 2", "one by one"),
        ("train ddpg CartPole-v1", "sac"),
        ("evaluate absent", "absent"),
        ("evaluate absent --episodes many", "episodes"),
        ("export absent policy.safetensors", ".onnx"),
        ("resume absent", "absent"),
    ],
)
def test_an_error_is_one_paragraph_and_leaves_no_run(command, line, cause):
    status, out, error = command(line)
    assert status != 0
    assert not out
    assert error.startswith("error: ")
    assert cause in error
    assert not list(Path().glob("runs/*"))


def test_check_shows_the_users_own_traceback(command):
    Path("my_simulator.py").write_text("""
import gymnasium, toy_hosts
class Broken(toy_hosts.Counter):
    def step(self, action):
        return open_the_valve()
gymnasium.register("Broken-v0", Broken)
""")
    status, _, error = command("check my_simulator:Broken-v0")
    assert status == 1
    assert "return open_the_valve()" in error
    assert error.strip().split("\n\n")[-1].startswith("error: Broken-v0")

    status, out, _ = command("check CartPole-v1")
    assert status == 0
    assert re.search(r"cost of a step .*µs(.|\n)*ppo-penalty, sac\nNo problems found", out)


def test_help_does_not_wait_for_jax():
    script = (
        "import sys; from plaudit.cli.main import main; main(['--help']); main(['train', '-h']); print(*sys.modules)"
    )
    out = output_of("-c", script)
    assert all(word in out for word in ["--save-every", "resume", *ALGORITHMS])
    assert not {"jax", "gymnasium"} & set(out.split())


def test_an_algorithms_help_lists_its_settings(command):
    assert re.search(r"--policy-delay +Updates of the critic.*\[2\]", command("train td3 --help")[1])


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar():
    ours, theirs = os.openpty()
    line = [sys.executable, "-m", "plaudit", "train", "ppo", "CartPole-v1", "--steps", "2k", *QUICK.split()]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        shown = b""
        while b"100%" not in shown:
            shown += os.read(ours, 4096)
    assert re.search(r"return .* steps/s .* left", shown.decode(errors="replace"))
