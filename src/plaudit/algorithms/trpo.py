"""Trust region policy optimisation (Schulman et al., 2015)."""

import jax
from jax.flatten_util import ravel_pytree

from plaudit import maths
from plaudit.algorithms.base import Metrics, Trainee
from plaudit.algorithms.surrogate import Evidence, Surrogate
from plaudit.core.arrays import Array, Key
from plaudit.core.schedules import Scheduled
from plaudit.core.settings import setting


class TRPO(Surrogate):
    """Maximise L^CPI subject to E[KL(π_old ‖ π_θ)] ≤ δ: one natural-gradient step for each rollout."""

    name = "trpo"
    metrics = ("kl", "step_rejected", *Surrogate.metrics)
    withheld = ("critic_learning_rate",)

    learning_rate: Scheduled = setting(1e-3, "The critic's step size. The actor's comes from target_kl.", at_least=0)
    n_epochs: int = setting(10, "The critic's passes over each rollout.", at_least=1, at_most=10_000)
    target_kl: Scheduled = setting(0.01, "δ: the KL divergence that one update may reach.", above=0)
    cg_max_steps: int = setting(10, "Iterations of conjugate gradient.", at_least=1, at_most=10_000)
    cg_damping: float = setting(0.1, "Added to the Fisher matrix's diagonal.", at_least=0)
    line_search_shrinking_factor: float = setting(0.8, "What a rejected step is multiplied by.", above=0, below=1)
    line_search_max_iter: int = setting(10, "Steps tried before the update is given up.", at_least=1, at_most=1000)

    def fit_actor(self, actor: Trainee, evidence: Evidence, valid: Array | None, key: Key) -> tuple[Trainee, Metrics]:
        old, unravel = ravel_pytree(actor.network)

        def measure(theta: Array) -> tuple[Array, Array, Array]:
            new = evidence.compare(unravel(theta), valid)
            entropy = maths.valid_mean(new.entropy, valid)
            objective = maths.cpi_objective(new.ratio, new.advantages) + self.ent_coef * entropy
            return objective, maths.valid_mean(new.kl, valid), entropy

        gradient = jax.grad(lambda theta: measure(theta)[0])(old)
        step = maths.natural_step(
            gradient,
            lambda policy: maths.valid_mean(evidence.old_policy.kl(policy), valid),
            old,
            self.target_kl,
            self.cg_damping,
            self.cg_max_steps,
            policy=lambda theta: unravel(theta)(evidence.observation),
        )
        theta, accepted = maths.line_search(
            lambda theta: measure(theta)[:2],
            old,
            step,
            self.target_kl,
            self.line_search_shrinking_factor,
            self.line_search_max_iter,
        )
        _, kl, entropy = measure(theta)
        return actor._replace(network=unravel(theta)), {
            "kl": kl,
            "step_rejected": ~accepted,
            "entropy": entropy,
        }
