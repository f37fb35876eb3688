"""Time the checkpoints of a SAC run whose replay holds a million transitions of HalfCheetah's size."""

import tempfile
import time

import jax
from gymnasium import spaces

import plaudit
from plaudit.core.options import RunOptions
from plaudit.training.archive import Archive

CAPACITY, LEARNING_STEPS = 1_000_000, 2_000


class Noise:
    observation_space, action_space, max_episode_steps = spaces.Box(-9, 9, (17,)), spaces.Box(-1, 1, (6,)), 1000

    def reset(self, key):
        return 0, jax.random.normal(key, (17,))

    def step(self, state, action, key):
        return *self.reset(key), action.sum(), False


def main():
    durations, save = [], Archive.save

    def timed_save(archive, seconds):
        start = time.perf_counter()
        save(archive, seconds)
        durations.append(time.perf_counter() - start)

    Archive.save = timed_save
    sizes = {"n_envs": 100, "gradient_steps": -1, "buffer_size": CAPACITY, "learning_starts": CAPACITY}
    with tempfile.TemporaryDirectory() as out:
        plaudit.train("sac", Noise(), steps=CAPACITY, out=out, eval_episodes=0, quiet=True, **sizes)
        whole = durations.pop()
        durations.clear()
        plaudit.resume(out, Noise(), steps=CAPACITY + LEARNING_STEPS, save_every=2, quiet=True)
    worst = max(durations)
    print(f"the first save, of the whole replay: {whole:.2f} s")
    print(f"the slowest of {len(durations)} later ones: {worst:.3f} s, {worst / RunOptions.save_every:.2%} of the time")


if __name__ == "__main__":
    main()
