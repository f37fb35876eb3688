import jax
import jax.numpy as jnp
import numpy as np

from plaudit import maths


def test_the_step_matches_an_explicit_fisher_matrix():
    rng = np.random.default_rng(0)
    states, old, gradient = rng.normal(size=(20, 2)), rng.normal(size=6).astype(np.float32), rng.normal(size=6)
    logits = states @ old.reshape(2, 3)
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)

    # F = E[∇log π ∇log πᵀ], where ∇log π(a|s) = s ⊗ (onehot(a) − π) for a linear softmax policy.
    fisher = 0.01 * np.eye(6)
    for state, pi in zip(states, probabilities, strict=True):
        for action in range(3):
            score = np.outer(state, np.eye(3)[action] - pi).ravel()
            fisher += pi[action] * np.outer(score, score) / len(states)
    direction = np.linalg.solve(fisher, gradient)
    expected = np.sqrt(2 * 0.02 / (direction @ fisher @ direction)) * direction

    def kl(theta):
        return (
            (probabilities * (np.log(probabilities) - jax.nn.log_softmax(states @ theta.reshape(2, 3)))).sum(1).mean()
        )

    step = maths.natural_step(jnp.float32(gradient), kl, old, max_kl=0.02, damping=0.01, iterations=12)
    np.testing.assert_allclose(step, expected, rtol=1e-3)


def test_a_zero_gradient_gives_a_zero_step():
    assert (
        maths.natural_step(jnp.zeros(3), lambda theta: theta @ theta, jnp.zeros(3), 0.01, 0.1, 10).tolist() == [0] * 3
    )


def test_the_line_search_takes_the_first_step_within_the_limit():
    theta, accepted = maths.line_search(lambda x: (x[0], x[0] ** 2), jnp.zeros(1), jnp.ones(1), 0.1, 0.5, 10)
    assert (theta.tolist(), accepted) == ([0.25], True)


def test_the_line_search_keeps_no_rejected_step():
    theta, accepted = maths.line_search(lambda x: (x[0], 1.0), jnp.full(1, 7.0), jnp.ones(1), 0.1, 0.5, 10)
    assert (theta.tolist(), accepted) == ([7], False)
