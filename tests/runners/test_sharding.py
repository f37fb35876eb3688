import jax
import numpy as np
import pytest
from helpers import train_small, weights
from toy_tasks import Reach

from plaudit.runners import compiled
from plaudit.runners.placement import Placement
from plaudit.training.api import make_plan


def placement_for(algorithm, **settings):
    return compiled._placement_of(make_plan(algorithm, Reach(), None, settings).job)


def test_only_large_runs_are_sharded():
    assert placement_for("a2c", n_envs=256).is_sharded
    assert placement_for("ppo", n_envs=64, batch_size=4096).is_sharded
    assert not placement_for("a2c", n_envs=255).is_sharded
    assert not placement_for("ppo", n_envs=64, batch_size=256).is_sharded
    assert not placement_for("a2c", n_envs=256, seeds=2).is_sharded


@pytest.mark.parametrize(("algorithm", "steps"), [("a2c", 40), ("ppo", 128), ("td3", 44)])
def test_the_sharded_gradient_equals_the_unsharded_one(algorithm, steps, monkeypatch):
    """With plain descent and no clipping, the weights move by the gradient itself."""
    settings = {"steps": steps, "optimizer": "sgd", "max_grad_norm": None} | ({"n_envs": 2} if steps == 44 else {})
    compile_for, texts = Placement.compile, []

    def spy(placement, function):
        program = compile_for(placement, function)

        def run(*arguments):
            executable = program.lower(*arguments).compile()
            texts.append(executable.as_text())
            return executable(*arguments)

        return run

    def movement():
        still, moved = (train_small(algorithm, Reach(), learning_rate=rate, **settings) for rate in (0.0, 0.1))
        return weights(moved.policy.actor) - weights(still.policy.actor)

    monkeypatch.setattr(compiled, "_placement_of", lambda job: Placement(tuple(jax.devices()[:1])))
    whole = movement()
    monkeypatch.setattr(compiled, "_placement_of", lambda job: Placement(tuple(jax.devices()), is_sharded=True))
    monkeypatch.setattr(Placement, "compile", spy)
    sharded = movement()

    assert "all-reduce" in texts[0]
    assert np.abs(whole).max() > 1e-4
    np.testing.assert_allclose(sharded, whole, rtol=1e-3, atol=1e-7)
