"""What is measured. Settings have Stable-Baselines3's names, and each driver translates them."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Workload:
    algorithm: str
    env: str
    settings: dict
    peers: tuple = ()
    kind: str = "train"  # "train": steps a second; "predict": calls a second; "race": seconds to `target`
    seeds: int = 1
    interval: int = 20_480  # steps between readings of the clock, or between a peer's evaluations in a race
    large: bool = False  # whether PyTorch and OpenBLAS might gain from threads
    target: float | None = None
    budget: int | None = None  # a peer's steps in a race, over which its "lin_" schedules fall to zero
    variants: dict = field(default_factory=dict)  # other runs of plaudit: a label, and the settings changed


def ppo(n_envs, n_steps, n_epochs, batch_size, **others):
    shape = {"n_envs": n_envs, "n_steps": n_steps, "n_epochs": n_epochs, "batch_size": batch_size}
    return ON_POLICY | shape | {"gae_lambda": 0.95, "ent_coef": 0.0} | others


def off_policy(width, batch_size, **others):
    network = {"net_arch": (width, width), "activation": "relu", "learning_rate": 3e-4, "gamma": 0.99}
    replay = {"buffer_size": 100_000, "learning_starts": 300, "batch_size": batch_size, "tau": 0.005}
    return network | replay | {"n_envs": 1, "train_freq": 1, "gradient_steps": 1} | others


ON_POLICY = {"net_arch": (64, 64), "activation": "tanh", "learning_rate": 3e-4, "gamma": 0.99}
SMALL_PPO = ppo(4, 128, 4, 128)
SMALL_SAC = off_policy(64, 100)
LARGE_SAC = off_policy(256, 256)
A2C = ON_POLICY | {"n_envs": 8, "n_steps": 5}
TRPO = ON_POLICY | {
    "n_envs": 1,
    "n_steps": 2048,
    "batch_size": 128,
    "n_critic_updates": 10,
    "cg_max_steps": 15,
}

ZOO_CARTPOLE = ppo(8, 32, 20, 256, gamma=0.98, gae_lambda=0.8, learning_rate="lin_0.001", clip_range="lin_0.2")
ZOO_PENDULUM = off_policy(256, 256, learning_rate=1e-3, learning_starts=100, buffer_size=1_000_000)
RACE = {"kind": "race", "variants": {"cold cache": {"cold_cache": True}}}

CARTPOLE, CHEETAH, PENDULUM = "CartPole-v1", "HalfCheetah-v5", "Pendulum-v1"
SB3, SB3_SBX, HOST_PEERS = ("sb3",), ("sb3", "sbx"), ("sb3", "sbx", "rltools")

WORKLOADS = {
    # The same settings as the peers.
    "ppo-cartpole": Workload("ppo", CARTPOLE, SMALL_PPO, (*SB3_SBX, "rejax"), interval=51_200),
    "ppo-cartpole-16-seeds": Workload("ppo", CARTPOLE, SMALL_PPO, ("rejax",), seeds=16, interval=10_240),
    "a2c-cartpole": Workload("a2c", CARTPOLE, A2C, SB3, interval=51_200),
    "ppo-halfcheetah": Workload("ppo", CHEETAH, ppo(1, 2048, 10, 64), HOST_PEERS, interval=4096),
    "ppo-walker2d": Workload("ppo", "Walker2d-v5", ppo(12, 256, 10, 192), ("sb3", "rltools"), interval=6144),
    "trpo-halfcheetah": Workload("trpo", CHEETAH, TRPO, SB3, interval=4096),
    "sac-halfcheetah": Workload("sac", CHEETAH, LARGE_SAC, HOST_PEERS, interval=100, large=True),
    "td3-halfcheetah": Workload("td3", CHEETAH, LARGE_SAC, HOST_PEERS, interval=100, large=True),
    "ddpg-halfcheetah": Workload("ddpg", CHEETAH, LARGE_SAC, SB3_SBX, interval=100, large=True),
    "sac-pendulum": Workload("sac", PENDULUM, SMALL_SAC, (*HOST_PEERS, "rejax"), interval=500),
    "td3-pendulum": Workload("td3", PENDULUM, SMALL_SAC, (*HOST_PEERS, "rejax"), interval=500),
    "ddpg-pendulum": Workload("ddpg", PENDULUM, SMALL_SAC, SB3_SBX, interval=500),
    # Algorithms that no peer has.
    "ppo-penalty-cartpole": Workload("ppo-penalty", CARTPOLE, SMALL_PPO, interval=51_200),
    **{
        f"{algorithm}-cartpole": Workload(algorithm, CARTPOLE, ON_POLICY, interval=10_000)
        for algorithm in ("reinforce", "reinforce-baseline", "one-step-ac", "q-ac", "a3c")
    },
    # Each kind of input.
    "ppo-dict": Workload("ppo", "environments:DictCartPole-v0", SMALL_PPO, SB3, interval=5120),
    "ppo-masks": Workload("ppo", "Taxi-v4", SMALL_PPO, SB3, interval=5120),
    "ppo-lstm": Workload("ppo", CARTPOLE, ppo(8, 64, 4, 128, recurrent="lstm", memory_size=64), SB3, interval=5120),
    "ppo-pixels": Workload("ppo", "ALE/Pong-v5", ppo(8, 32, 4, 64, frame_stack=4), SB3, interval=256, large=True),
    "ppo-lunarlander": Workload("ppo", "LunarLander-v3", ppo(16, 128, 4, 64), SB3, interval=4096),
    # How plaudit scales.
    "workers": Workload(
        "ppo",
        "environments:SlowCartPole-v0",
        ppo(8, 64, 4, 128, n_workers=2),
        interval=512,
        variants={"no workers": {"n_workers": 0}},
    ),
    "replay-capacity": Workload(
        "sac",
        PENDULUM,
        SMALL_SAC | {"buffer_size": 10_000_000},
        interval=500,
        variants={"10,000 rows": {"buffer_size": 10_000}},
    ),
    "predict": Workload("ppo", CARTPOLE, SMALL_PPO, SB3, kind="predict"),
    # Each library's own settings: plaudit's presets, and RL Zoo's for the peers.
    "race-cartpole": Workload(
        "ppo", CARTPOLE, ZOO_CARTPOLE, SB3_SBX, target=475, budget=100_000, interval=2048, **RACE
    ),
    "race-pendulum": Workload(
        "sac", PENDULUM, ZOO_PENDULUM, SB3_SBX, target=-200, budget=20_000, interval=250, large=True, **RACE
    ),
    # SBX takes a quarter of an hour. Its usual 125,000 updates, at its rate on sac-halfcheetah, stand in for it.
    "race-halfcheetah": Workload("sac", CHEETAH, LARGE_SAC, target=5000, **RACE),
}
