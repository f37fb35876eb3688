"""What every algorithm is: frozen settings with `experience`, `init`, `policy` and `update`."""

from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import jax
import numpy as np
import optax

from plaudit.core.arrays import Array, Key, Tree
from plaudit.core.errors import UsageError
from plaudit.core.schedules import Scheduled
from plaudit.core.settings import setting
from plaudit.core.spaces import Spaces
from plaudit.experience.batch import Batch
from plaudit.experience.kinds import Experience
from plaudit.policies.architecture import Architecture
from plaudit.policies.networks import Actor, Inputs

Metrics: TypeAlias = dict[str, Array]

CRITIC_SETTINGS = ("critic_learning_rate", "critic_net_arch", "critic_only_keys", "layer_norm")


class Trainee(NamedTuple):
    """A network, with its optimiser's state."""

    network: Any
    optimizer: Tree


class State(NamedTuple):
    """Everything that an algorithm learns or keeps."""

    actor: Trainee
    critic: Trainee | None = None
    extra: Tree = ()  # target networks, traces, a temperature

    @property
    def critic_network(self) -> Any:
        return None if self.critic is None else self.critic.network


class Algorithm(Architecture):
    """The base of all algorithms.

    `update` is compiled. Inside it every float setting is a traced scalar, and a schedule has its value of
    the moment, so changing one compiles nothing anew. Other settings are ordinary Python values.
    """

    name: ClassVar[str] = "algorithm"
    metrics: ClassVar[tuple[str, ...]] = ()  # the names that `update` reports
    independent_parts: ClassVar[bool] = False  # whether `update` calls `side_by_side`
    asynchronous: ClassVar[bool] = False  # whether processes call `gradient` and `apply` in place of `update`

    n_envs: int = setting(8, "Environments stepped together.", at_least=1, at_most=1_000_000)
    gamma: float = setting(0.99, "γ, the discount.", at_least=0, at_most=1)
    learning_rate: Scheduled = setting(3e-4, "The optimiser's step size.", at_least=0)
    critic_learning_rate: Scheduled | None = setting(
        None, "The critic's step size, where it differs from learning_rate.", at_least=0
    )
    optimizer: Literal["adam", "rmsprop", "sgd"] = setting("adam", "The optimiser.")
    max_grad_norm: float | None = setting(0.5, "Each network's gradient is scaled down to this norm.", above=0)
    normalize_rewards: bool = setting(True, "Divide rewards by the running size of the discounted return.")
    clip_rewards: bool = setting(False, "Learn from the sign of each reward, as is usual for Atari.")
    noise_correlation: float | None = setting(
        None, "How much of a continuous action's noise carries over to the next step.", at_least=0, below=1
    )

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" not in vars(cls):
            cls.name = cls.__name__  # so that a subclass is never taken for the algorithm that it changes

    def experience(self) -> Experience:
        """What `update` needs: `Rollouts`, `Episodes` or `Replay`."""
        raise NotImplementedError

    def init(self, spaces: Spaces, rng: np.random.Generator) -> State:
        raise NotImplementedError

    def update(self, state: State, batch: Batch, key: Key) -> tuple[State, Metrics]:
        raise NotImplementedError

    def policy(self, state: State) -> Actor:
        """The actor that collects experience, and that is saved."""
        return state.actor.network

    def adopt(self, state: State, actor: Actor) -> State:
        """A first state, with a saved policy's actor in place of the random one."""
        return state._replace(actor=self.trainee(actor))

    def value(self, state: State, observation: Inputs) -> Array:
        """V(s), in the units of the rewards that `update` saw."""
        if state.critic is None:
            raise UsageError(f"{self.name} has no critic. Train one that has, such as reinforce-baseline.")
        return state.critic.network(observation)

    def correlation(self) -> float | None:
        """ρ of the exploration noise ε_t = ρ ε_{t−1} + √(1 − ρ²) z_t: an Ornstein-Uhlenbeck process."""
        return self.noise_correlation

    def objection(self, spaces: Spaces) -> str | None:
        """Why the algorithm cannot work on these spaces, if it cannot."""
        return None

    def inert(self, spaces: Spaces) -> dict[str, str]:
        """The settings that would do nothing beside the others on these spaces, each with the reason."""
        reasons: dict[str, str] = {}
        if not self.recurrent:
            reasons |= dict.fromkeys(("memory_size", "sequence_length", "burn_in"), "recurrent is not set")
        if self.network:
            names = ("net_arch", "critic_net_arch", "activation", "layer_norm", "ortho_init")
            reasons |= dict.fromkeys(names, "network replaces the built-in layers")
        if not any(part.is_image for part in spaces.observation.parts):
            reasons["encoder"] = "the observation holds no image"
        if all(part.is_discrete for part in spaces.action.parts):
            reasons |= dict.fromkeys(("noise_correlation", "log_std_init"), "no action is continuous")
        return reasons

    def trainee(self, network: Any) -> Trainee:
        """A network, ready for `descend`."""
        shapes = jax.eval_shape(self._optimizer().init, network)
        return Trainee(network, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes))

    def descend(self, trainee: Trainee, gradient: Tree, rate: Any) -> Trainee:
        """One step of the optimiser, down the gradient."""
        direction, optimizer = self._optimizer().update(gradient, trainee.optimizer)
        return Trainee(jax.tree.map(lambda old, step: old - rate * step, trainee.network, direction), optimizer)

    @property
    def critic_rate(self) -> Any:
        return self.learning_rate if self.critic_learning_rate is None else self.critic_learning_rate

    def _optimizer(self) -> optax.GradientTransformation:
        clipping = optax.identity() if self.max_grad_norm is None else optax.clip_by_global_norm(self.max_grad_norm)
        scalings = {
            "adam": optax.scale_by_adam(),
            "rmsprop": optax.scale_by_rms(0.99, 1e-5, eps_in_sqrt=False, bias_correction=True),
            "sgd": optax.identity(),
        }
        return optax.chain(clipping, scalings[self.optimizer])
