"""The settings that shape the networks, and the networks built from them."""

from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np

from plaudit.core.errors import UsageError, suggest
from plaudit.core.settings import Settings, setting
from plaudit.core.spaces import Part, Spaces
from plaudit.policies.actions import Family, action_codec
from plaudit.policies.layers import GRU, LSTM, MLP, Borrowed, Rng
from plaudit.policies.networks import Actor, Body, Critic, QCritic
from plaudit.policies.senses import encoded_shape
from plaudit.policies.vision import CNN

CRITIC_SHAPE = ("critic_net_arch", "layer_norm", "ortho_init")  # the settings that a saved actor does not fix
CODE_SETTINGS = ("network", "encoder")  # which no file can hold
CELLS: dict[str, Any] = {"gru": GRU, "lstm": LSTM}


class Architecture(Settings):
    """Everything that it takes to rebuild a policy's networks."""

    net_arch: tuple[int, ...] = setting((64, 64), "Widths of the hidden layers.", at_least=1, at_most=16_384)
    critic_net_arch: tuple[int, ...] | None = setting(
        None, "The critic's widths, where they differ from net_arch.", at_least=1, at_most=16_384
    )
    activation: Literal["tanh", "relu", "elu"] = setting("tanh", "The hidden layers' activation.")
    layer_norm: bool = setting(False, "Normalise the critic's hidden layers.")
    ortho_init: bool = setting(True, "Start from orthogonal weights, not uniform ones.")
    normalize_observations: bool = setting(True, "Scale Box observations by their running mean and deviation.")
    frame_stack: int = setting(1, "How many of the latest observations the networks see.", at_least=1, at_most=256)
    recurrent: Literal["gru", "lstm"] | None = setting(None, "Give the actor and the critic memory.")
    memory_size: int = setting(64, "The width of that memory.", at_least=1, at_most=16_384)
    critic_only_keys: tuple[str, ...] = setting((), "Keys of the observation that the actor does not see.")
    network: Callable[..., Any] | None = setting(
        None, "Makes an Equinox module in place of each MLP: network(in_size, out_size, key=key)."
    )
    encoder: Callable[..., Any] | None = setting(
        None, "Makes an Equinox module in place of each CNN: encoder((height, width, channels), key=key)."
    )

    def architecture(self) -> "Architecture":
        """These settings alone, without those that a subclass adds."""
        return Architecture().with_values(**{name: getattr(self, name) for name in Architecture.declarations()})

    def make_actor(self, spaces: Spaces, rng: Rng, family: Family = "gaussian", log_std: float = 0.0) -> Actor:
        codec = action_codec(spaces.action, family)
        body, n_features = self._body(spaces, rng, "actor_memory", self._actor_sees(spaces))
        # A small last layer starts the policy off undecided.
        head = self._head(rng, (n_features, *self.net_arch, codec.n_outputs), last_gain=0.01)
        n_stds = 0 if family == "squashed" else codec.n_continuous
        return Actor(body, head, np.full((1, n_stds), log_std, np.float32), codec)

    def make_critic(self, spaces: Spaces, rng: Rng) -> Critic:
        body, n_features = self._body(spaces, rng, "critic_memory", range(len(spaces.observation.parts)))
        return Critic(body, self._critic_head(rng, n_features, 1))

    def make_q_critic(self, spaces: Spaces, rng: Rng, heads: int = 1) -> QCritic:
        codec = action_codec(spaces.action, "gaussian")
        body, n_features = self._body(spaces, rng, "critic_memory", range(len(spaces.observation.parts)))
        n_in = n_features + codec.n_continuous
        return QCritic(body, tuple(self._critic_head(rng, n_in, codec.n_combinations) for _ in range(heads)), codec)

    def _actor_sees(self, spaces: Spaces) -> list[int]:
        keys = [str(part.path[0]) if part.path else None for part in spaces.observation.parts]
        known = sorted({key for key in keys if key is not None})
        for key in self.critic_only_keys:
            if key not in known:
                hint = suggest(key, known) if known else "Only a Dict or Tuple observation has keys."
                raise UsageError(f"critic_only_keys names {key!r}, which the observation lacks. {hint}")
        sees = [index for index, key in enumerate(keys) if key not in self.critic_only_keys]
        if not sees:
            raise UsageError("critic_only_keys hides the whole observation from the actor. Leave it one key.")
        return sees

    def _body(self, spaces: Spaces, rng: Rng, role: Any, sees: Any) -> tuple[Body, int]:
        parts = [spaces.observation.parts[index] for index in sees]
        encoders, sizes = zip(*(self._encoder(part, rng) for part in parts), strict=True)
        brightest = tuple(float(part.high.max()) or 1.0 if part.is_image else None for part in parts)
        cell = CELLS[self.recurrent].init(rng, sum(sizes), self.memory_size) if self.recurrent else None
        return Body(encoders, cell, tuple(sees), brightest, role), sum(sizes) + (self.memory_size if cell else 0)

    def _encoder(self, part: Part, rng: Rng) -> tuple[Any, int]:
        shape = encoded_shape(part, self.frame_stack)
        if not part.is_image:
            return None, shape[0]
        if self.encoder is None:
            cnn = CNN.init(rng, shape)
            return cnn, cnn.last.bias.size
        borrowed = Borrowed.init(rng, self.encoder, shape, sample_axes=len(shape))
        return borrowed, _output_size(borrowed, shape)

    def _critic_head(self, rng: Rng, n_in: int, n_out: int) -> Any:
        widths = self.net_arch if self.critic_net_arch is None else self.critic_net_arch
        return self._head(rng, (n_in, *widths, n_out), last_gain=1.0, layer_norm=self.layer_norm)

    def _head(self, rng: Rng, sizes: tuple[int, ...], last_gain: float, layer_norm: bool = False) -> Any:
        if self.network is None:
            return MLP.init(rng, sizes, self.activation, layer_norm, last_gain, self.ortho_init)
        borrowed = Borrowed.init(rng, self.network, sizes[0], sizes[-1])
        if (size := _output_size(borrowed, sizes[:1])) != sizes[-1]:
            raise UsageError(f"network(in_size, out_size, key=key) gave {size} outputs for out_size={sizes[-1]}.")
        return borrowed


def _output_size(network: Borrowed, shape: tuple[int, ...]) -> int:
    return jax.eval_shape(Borrowed.__call__, network, jax.ShapeDtypeStruct((1, *shape), np.float32)).shape[-1]
