"""The examples run, learn, and work with every runner that suits them."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import train, weights
from toy_tasks import Reach, on_host

import plaudit

EXAMPLES = Path(__file__).parents[1] / "examples"
# A random policy earns about 22 on CartPole, -300 on the boiler and -140 with the puck.
LEAST_RETURN = {
    "custom_network": 400,
    "custom_loss": 400,
    "custom_algorithm": 200,
    "own_simulator": -40,
    "jax_environment": -10,
}


def from_example(name, attribute):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))[attribute]


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_learns(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    returns = re.findall(r"^return (\S+)", capsys.readouterr().out, re.MULTILINE)
    assert min(map(float, returns)) > LEAST_RETURN[path.stem]


@pytest.mark.parametrize(
    ("name", "attribute"), [("custom_loss", "QuadraticPPO"), ("custom_algorithm", "AdvantageWeighted")]
)
def test_an_algorithm_of_ones_own_runs_on_the_host_and_resumes(name, attribute):
    algorithm, task = from_example(name, attribute), Reach(random_start=False)
    compiled = train(algorithm, task, steps=2048, optimizer="sgd", learning_rate=0.01)
    train(algorithm, on_host(task), steps=1024, optimizer="sgd", learning_rate=0.01, out="run")
    with pytest.raises(plaudit.UsageError, match=r"algorithm=\.\.\."):
        plaudit.resume("run", on_host(task))
    host = plaudit.resume("run", on_host(task), algorithm=algorithm, steps=2048, quiet=True)
    np.testing.assert_allclose(weights(plaudit.load("run")), weights(compiled.policy), rtol=1e-3, atol=1e-4)
    assert host.steps == 2048


@pytest.mark.parametrize("algorithm", ["a3c", "sac"])
def test_a_network_of_ones_own_works_on_the_host_and_in_workers(algorithm):
    network = from_example("custom_network", "Residual")
    run = train(algorithm, on_host(Reach()), network=network, steps=600, out="run")
    assert run.metrics[-1]["value_loss"] > 0
    with pytest.raises(plaudit.UsageError, match="a file holds no code"):
        plaudit.load("run")
    assert plaudit.load("run", network=network).predict([0.1, 0.2])[0] == run.policy.predict([0.1, 0.2])[0]
