"""Lets the actor's CNN serve the critic too. The two are then fitted as one network, on the sum of their losses."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from plaudit.algorithms.base import Metrics, State, Trainee
from plaudit.algorithms.surrogate import Comparison, Evidence, Surrogate, critic_metrics, squared_error
from plaudit.core.arrays import Array, Key
from plaudit.core.settings import setting
from plaudit.core.spaces import Spaces
from plaudit.experience.batch import Batch
from plaudit.policies.networks import Actor, Critic, Inputs, features_for, without_encoders


class JointEvidence(NamedTuple):
    evidence: Evidence
    targets: Array
    vf_coef: Array  # for each sample, so that it can be cut into minibatches

    @property
    def advantages(self) -> Array:
        return self.evidence.advantages

    def compare(self, networks: tuple[Actor, Critic], valid: Array | None) -> Comparison:
        actor, critic = networks
        features = features_for(actor, self.evidence.observation)
        new = self.evidence._replace(observation=features).compare(without_encoders(actor), valid)
        return new._replace(critic_loss=self.vf_coef.mean() * squared_error(critic(features), self.targets, valid))


class SharingSurrogate(Surrogate):
    """With `share_encoder` the critic has no CNN, and the actor's optimiser steps both networks."""

    share_encoder: bool = setting(False, "One CNN for the actor and the critic, which nearly halves the work.")

    def init(self, spaces: Spaces, rng: np.random.Generator) -> State:
        return self._joined(super().init(spaces, rng))

    def adopt(self, state: State, actor: Actor) -> State:
        return self._joined(super().adopt(state, actor))

    def value(self, state: State, observation: Inputs) -> Array:
        seen = features_for(state.actor.network, observation) if self.share_encoder else observation
        return super().value(state, seen)

    def update(self, state: State, batch: Batch, key: Key) -> tuple[State, Metrics]:
        if not self.share_encoder:
            return super().update(state, batch, key)
        advantages, targets = self.gae(state, batch, self.gae_lambda)
        evidence = JointEvidence(self.evidence(state, batch, advantages), targets, jnp.full_like(targets, self.vf_coef))
        both = Trainee((state.actor.network, state.critic_network), state.actor.optimizer)
        ((actor, critic), optimizer), metrics = self.fit_actor(both, evidence, batch.valid, key)  # type: ignore[arg-type]
        metrics |= critic_metrics(batch.mean(jnp.square(advantages)), advantages, targets, batch.valid)
        return state._replace(actor=Trainee(actor, optimizer), critic=Trainee(critic, ())), metrics

    def inert(self, spaces: Spaces) -> dict[str, str]:
        reasons = super().inert(spaces)
        if "encoder" in reasons:
            reasons["share_encoder"] = reasons["encoder"]
        elif self.recurrent or self.critic_only_keys or self.critic_learning_rate is not None:
            reasons["share_encoder"] = "recurrent, critic_only_keys and critic_learning_rate each need a critic apart"
        return reasons

    def _joined(self, state: State) -> State:
        if not self.share_encoder:
            return state
        actor, critic = state.actor.network, without_encoders(state.critic_network)
        return state._replace(actor=self.trainee((actor, critic))._replace(network=actor), critic=Trainee(critic, ()))
