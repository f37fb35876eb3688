import json
from pathlib import Path

import pytest


@pytest.fixture
def write_run():
    """Writes a run's folder, whose training returns rise to `score` less 1 and whose closing evaluation is `score`."""

    def write(path, score, seed=0, *, algorithm="ppo", env="A-v0", rows=4, evaluated=True, run=(), **settings):
        folder = Path(path)
        folder.mkdir(parents=True)
        config = {"format_version": 1, "algorithm": algorithm, "env_name": env, "seeds": [seed]}
        config |= {"run": {"steps": 400, **dict(run)}, "settings": {"gamma": 0.99} | settings}
        (folder / "config.json").write_text(json.dumps(config))
        lines = ["steps,seconds,episodes,return,eval_return"]
        for row in range(1, rows + 1):
            evaluation = score if evaluated and row == rows else ""
            lines.append(f"{100 * row},{row / 2},100,{score - 1 - (rows - row)},{evaluation}")
        (folder / "metrics.csv").write_text("\n".join(lines) + "\n")
        return folder

    return write


@pytest.fixture
def write_variant(write_run):
    def write(folder, name, scores, order=0, env="A-v0", **settings):
        for seed, score in enumerate(scores):
            write_run(f"{folder}/{env}/seed-{seed}", score, seed, env=env, **settings)
        Path(folder, "variant.json").write_text(json.dumps({"name": name, "order": order}))

    return write
