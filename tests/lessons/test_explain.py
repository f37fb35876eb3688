import re
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest
from scipy.special import softmax

import plaudit
from plaudit import maths
from plaudit.cli.main import main
from plaudit.studies.lessons.advantage_maps import headings
from plaudit.studies.lessons.episodes import play
from plaudit.studies.lessons.exact import Solution, improved_to_optimal
from plaudit.studies.lessons.task import read_task

END = [(1.0, 0, 0.0, True)]
# From state 0, stop for nothing or go on. From state 1, stop for nothing or for 8.
TWO_STEPS = {0: {0: END, 1: [(1.0, 1, 0.0, False)]}, 1: {0: END, 1: [(1.0, 1, 8.0, True)]}}
ENDLESS = [
    [[(0.7, 0, 1.0, False), (0.3, 1, 0.0, False)], [(1.0, 1, 2.0, False)]],
    [[(1.0, 0, 5.0, False)], [(0.5, 1, 3.0, False), (0.5, 1, 4.0, False)]],
]


class Table(gymnasium.Env):
    def __init__(self, table, start=(1, 0)):
        self.P = table
        if start:
            self.initial_state_distrib = start


def at_random(env, gamma=0.95, **env_kwargs):
    task = read_task(env, env_kwargs)
    return Solution(task, gamma, np.full(task.shape, 1 / task.shape[1]))


@pytest.fixture(scope="module")
def two_steps():
    return plaudit.explain(Table(TWO_STEPS), gamma=0.5, policy=np.full((2, 2), 0.5))


@pytest.fixture(scope="module")
def lake():
    return plaudit.explain("FrozenLake-v1", episodes=6000)


@pytest.fixture(scope="module")
def endless():
    """Every episode is cut, and the environment's own time limit must play no part."""
    return plaudit.explain(gymnasium.wrappers.TimeLimit(Table(ENDLESS), 2), gamma=0.3, critic_error=1, episodes=6000)


def test_values_worked_out_by_hand(two_steps):
    studied = two_steps.studied
    assert studied.values == pytest.approx([1, 4])
    assert studied.action_values == pytest.approx(np.array([[0, 2], [0, 8]]))
    assert studied.advantages == pytest.approx(np.array([[-1, 1], [-4, 4]]))
    assert studied.visits == pytest.approx([1, 0.25])
    assert studied.gradient == pytest.approx(np.array([[-0.5, 0.5], [-0.5, 0.5]]))
    assert two_steps.optimal.advantages == pytest.approx(np.array([[-4, 0], [-8, 0]]))


def test_bias_and_variance_worked_out_by_hand(two_steps):
    # ‖∇J‖ is 1. With Φ = G, one episode in four gives (-2, 2) in both states, and the rest give 0.
    # With Φ = A, state 0 always gives (-0.5, 0.5), and state 1 gives (-1, 1) half of the time.
    assert two_steps.estimator("return").variance == pytest.approx(16 / 4 - 1, rel=0.03)
    assert two_steps.estimator("advantage").variance == pytest.approx(0.5)
    # Without γ^t, state 1 counts double.
    without = two_steps.estimator("advantage", discounted=False)
    assert (without.bias, without.angle) == pytest.approx((0.5**0.5, np.degrees(np.arctan(1 / 3))))


def test_the_update_worked_out_by_hand(two_steps):
    line = two_steps.exact_update
    p = 1 / (1 + np.exp(-line.lengths))  # of action 1, in both states
    assert line.true_gain == pytest.approx(4 * p**2 - 1)
    assert line.cpi == pytest.approx(4 * (p - 0.5))
    assert line.clip == pytest.approx(4 * np.minimum(p - 0.5, 0.1))
    assert line.kl == pytest.approx(-np.log(4 * p * (1 - p)) / 2)
    assert p[line.peak - 1] < 0.6 <= p[line.peak]
    assert p[line.trusted] <= 0.5 + 1 / 9 < p[line.trusted + 1]


@pytest.mark.parametrize("env", ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"])
def test_the_gradient_against_finite_differences(env):
    task, rng, step = read_task(env, None), np.random.default_rng(0), 1e-5
    logits = rng.normal(size=task.shape)

    def solved(logits):
        return Solution(task, 0.95, softmax(logits, axis=1))

    for direction in rng.normal(size=(3, *task.shape)):
        rise = solved(logits + step * direction).expected_return - solved(logits - step * direction).expected_return
        assert np.vdot(solved(logits).gradient, direction) == pytest.approx(rise / (2 * step), rel=1e-6)
    assert improved_to_optimal(solved(logits)).advantages.max() == 0 < solved(logits).advantages.max()


def test_the_best_return_is_the_shortest_paths():
    assert improved_to_optimal(at_random("CliffWalking-v1")).expected_return == pytest.approx(-(1 - 0.95**13) / 0.05)
    firm = at_random("FrozenLake-v1", is_slippery=False, map_name="8x8")
    assert improved_to_optimal(firm).expected_return == pytest.approx(0.95**13)


@pytest.mark.parametrize("name", ["lake", "endless"])
def test_sampled_gradients_agree_with_the_exact_ones(name, request):
    lesson = request.getfixturevalue(name)
    assert lesson.cut_episodes == (6000 if name == "endless" else 0)
    for each in lesson.estimators:
        needs_no_critic = each.weight in ("return", "baseline") or each.gae_lambda == 1
        assert (each.bias == 0) == (each.discounted and (each.critic == "exact" or needs_no_critic))
        noise = np.sqrt(each.variance / lesson.episodes) * np.linalg.norm(lesson.studied.gradient)
        assert np.linalg.norm(each.sampled - each.expected) < 3.5 * noise


def test_gae_joins_the_td_error_to_the_baseline(endless):
    for gae_lambda, weight in [(0, "td-error"), (1, "baseline")]:
        gae, plain = endless.estimator("gae", "wrong", gae_lambda=gae_lambda), endless.estimator(weight, "wrong")
        assert gae.sampled == pytest.approx(plain.sampled, rel=1e-10)  # which float32 would miss
    assert not jax.config.jax_enable_x64


def test_an_episodes_gradient_is_that_of_trainings_objective(lake):
    steps = play(lake.studied, 3, np.random.default_rng(0))
    weights = np.random.default_rng(1).normal(size=len(steps.state))

    def objective(logits, weights):
        return len(weights) * maths.pg_objective(jax.nn.log_softmax(logits)[steps.state, steps.action], weights)

    apart = weights * (steps.episode == np.arange(3)[:, None])
    gradients = np.array(jax.jit(jax.vmap(jax.grad(objective), (None, 0)))(np.log(lake.studied.policy), apart))
    mean, squares = steps.mean_and_spread(weights, lake.studied.gradient)
    assert mean == pytest.approx(gradients.mean(axis=0), abs=1e-5)
    assert squares == pytest.approx(np.square(gradients - lake.studied.gradient).sum(axis=(1, 2)), rel=1e-4)


def test_one_batch_promises_more_than_it_gains(lake):
    line = lake.sampled_update
    assert line.cpi[-1] > 5 * line.true_gain[-1]
    assert 0 < line.peak < len(line.lengths) - 1


def test_actions_point_their_own_way_on_a_map():
    assert headings(read_task("FrozenLake-v1", None)).tolist() == [[-1, 0], [0, 1], [1, 0], [0, -1]]
    assert headings(read_task("CliffWalking-v1", None)).tolist() == [[0, -1], [1, 0], [0, 1], [-1, 0]]


def test_states_may_have_any_names_and_final_ones_no_outcomes():
    table = {"away": {5: [(1, "home", 3, False)], 6: END}, "home": {}}
    assert at_random(Table(table)).values.tolist() == [1.5, 0]


def test_a_wrapper_that_the_table_knows_nothing_of_earns_a_warning():
    with pytest.warns(UserWarning, match="ignores TransformReward"):
        read_task(gymnasium.wrappers.TransformReward(Table(TWO_STEPS), abs), None)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPole-v1", {}, "has no transition table"),
        ("Taxi-v4", {"env_kwargs": {"fickle_passenger": True}}, "fickle"),
        (Table(TWO_STEPS, None), {}, "has no start distribution"),
        (Table(TWO_STEPS, (1, 1)), {}, "not 2 numbers that sum to 1"),
        (Table({}), {}, "P is malformed: it is empty"),
        (Table([[END, END], [END]]), {}, "P[1][1] is malformed: it is missing"),
        (Table([[[(0.5, 0, 0, True)]]]), {}, "P[0][0] is malformed: its probabilities"),
        (Table([[[(1, 7, 0, False)]]]), {}, "it leads to 7"),
        (Table([[[(1, 0, np.nan, True)]]]), {}, "it pays nan"),
        (Table([[[(1, 0, 0)]]]), {}, "P[0][0] is malformed"),
        (Table([[END]] * 5000), {}, "too large"),
        (Table([[END, END]], (1,)), {}, "gradient of Table is zero"),
        (Table(TWO_STEPS), {"gamma": 1}, "gamma"),
        (Table(TWO_STEPS), {"gama": 0.9}, "Did you mean 'gamma'"),
        (Table(TWO_STEPS), {"episodes": 10**9}, "at most"),
        (Table(TWO_STEPS), {"policy": [[1, 0], [1, 0]]}, "probabilities above 0"),
        (Table(TWO_STEPS), {"figures": "gif"}, "png, svg, pdf"),
    ],
)
def test_bad_input_writes_nothing(env, settings, message):
    with pytest.raises(plaudit.UsageError, match=re.escape(message)):
        plaudit.explain(env, out="lesson", **settings)
    assert not list(Path().iterdir())


def test_the_page_of_a_task_with_no_map(two_steps):
    page = two_steps.save("mine.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 13
    assert "1 for the given policy" in page
    assert "data:" not in page  # an embedded picture, which the page's policy would block


def test_the_command(capsys):
    line = "explain FrozenLake-v1 --env-kwargs is_slippery=false --gamma 0.5 --episodes 200 --figures svg"
    assert main(line.split()) == 0
    out = capsys.readouterr().out
    assert f"{0.5**5:.3g} at best" in out
    assert re.search(r"\nreturn +0 +[\d.]+ +0 ", out)
    assert out.endswith(f"saved in {Path('lesson/lesson.html')}\n")
    assert len(list(Path("lesson/figures").glob("*.svg"))) == 5
