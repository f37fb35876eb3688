"""An Equinox network of your own, in place of the built-in MLPs."""

import tempfile

import equinox as eqx
import jax

import plaudit


class Residual(eqx.Module):
    """Takes one vector, as Equinox modules do. plaudit makes one for the actor and one for each critic."""

    embed: eqx.nn.Linear
    block: eqx.nn.MLP
    norm: eqx.nn.LayerNorm
    head: eqx.nn.Linear

    def __init__(self, in_size, out_size, *, key):
        keys = jax.random.split(key, 3)
        self.embed = eqx.nn.Linear(in_size, 32, key=keys[0])
        self.block = eqx.nn.MLP(32, 32, 64, depth=1, key=keys[1])
        self.norm = eqx.nn.LayerNorm(32)
        self.head = eqx.nn.Linear(32, out_size, key=keys[2])

    def __call__(self, x):
        x = self.embed(x)
        return self.head(x + self.block(self.norm(x)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        plaudit.train("ppo", "CartPole-v1", network=Residual, learning_rate="lin_5e-4", out=folder)
        policy = plaudit.load(folder, network=Residual)  # a file holds no code, so pass it again
    print(plaudit.evaluate(policy, "CartPole-v1", episodes=10))
