"""Runs a job with Rejax, on gymnax's compiled environments."""

import jax
import rejax
from timing import read_job, time_calls


def translate(algorithm, settings):
    activation, net_arch = settings["activation"], settings["net_arch"]
    shared = {
        "num_envs": settings["n_envs"],
        "learning_rate": settings["learning_rate"],
        "gamma": settings["gamma"],
    }
    if algorithm == "ppo":
        return shared | {
            "agent_kwargs": {"activation": activation, "hidden_layer_sizes": net_arch},
            "num_steps": settings["n_steps"],
            "num_epochs": settings["n_epochs"],
            "num_minibatches": settings["n_envs"] * settings["n_steps"] // settings["batch_size"],
            "gae_lambda": settings["gae_lambda"],
            "ent_coef": settings["ent_coef"],
        }

    assert settings["train_freq"] == 1, "Rejax updates after every step"
    shared |= {
        "buffer_size": settings["buffer_size"],
        "fill_buffer": settings["learning_starts"],
        "batch_size": settings["batch_size"],
        "num_epochs": settings["gradient_steps"],
        "polyak": 1 - settings["tau"],
    }
    if algorithm == "sac":
        return shared | {"agent_kwargs": {"activation": activation}, "hidden_layer_sizes": net_arch}
    assert net_arch == (64, 64), "Rejax's TD3 has no other size"
    return shared | {"actor_kwargs": {"activation": activation}, "critic_kwargs": {"activation": activation}}


def main(job):
    algorithm = getattr(rejax, job.algorithm.upper()).create(
        env=job.env,
        total_timesteps=job.interval,
        eval_freq=job.interval,
        **translate(job.algorithm, job.settings),
    )
    algorithm = algorithm.replace(eval_callback=lambda *_: ())
    start, advance = algorithm.init_state, lambda state: algorithm.train(train_state=state)[0]
    key = jax.random.PRNGKey(job.seed)
    if job.seeds > 1:
        start, advance, key = jax.vmap(start), jax.vmap(advance), jax.random.split(key, job.seeds)

    state = jax.jit(start)(key)
    advance = jax.jit(advance, donate_argnums=0)

    def run_interval():
        nonlocal state
        state = jax.block_until_ready(advance(state))

    run_interval()  # The state's types settle in the first call, so the second compiles again.
    time_calls(job, run_interval, job.interval * job.seeds)


if __name__ == "__main__":
    main(read_job())
