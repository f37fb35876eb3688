import numpy as np
import pytest
from gymnasium import spaces

from plaudit.core.masks import flat_mask, starved
from plaudit.core.spaces import Space, Spaces

ACTIONS = spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 1), c=spaces.MultiDiscrete([3]))
SPACES = Spaces(Space.of(spaces.Discrete(2), "observation"), Space.of(ACTIONS, "action"), masked=True)


@pytest.mark.parametrize(
    "mask",
    [
        [1, 0, 0, 1, 1],
        np.array([1.0, 0, 0, 1, 1]),
        ([1, 0], None, ([0, 1, 1],)),
        [[1, 0], [0, 1, 1]],
        {"c": [0, 1, 1], "a": [1, 0]},
    ],
)
def test_every_form_gives_the_same_flat_mask(mask):
    assert flat_mask(mask, SPACES, ()).tolist() == [True, False, False, True, True]


def test_a_tuple_of_batches_is_joined_row_by_row():
    mask = flat_mask((np.eye(2), np.eye(2, 3)), SPACES, (2,))
    assert mask.astype(int).tolist() == [[1, 0, 1, 0, 0], [0, 1, 0, 1, 0]]


@pytest.mark.parametrize(
    ("mask", "batch", "words"),
    [
        ([1, 0], (), "needs 5"),
        ([0, -np.inf, 0, 0, 0], (), "True and False"),
        (np.ones((2, 5)), (3,), "batch"),
    ],
)
def test_a_bad_mask_says_why(mask, batch, words):
    with pytest.raises(ValueError, match=words):
        flat_mask(mask, SPACES, batch)


def test_each_element_needs_a_choice_in_numpy_and_under_jit():
    jax = pytest.importorskip("jax")
    masks = np.array([[1, 0, 0, 0, 1], [0, 0, 1, 1, 1], [1, 1, 0, 0, 0]], bool)
    assert starved(masks, SPACES).tolist() == [False, True, True]
    assert jax.jit(lambda mask: starved(mask, SPACES))(masks).tolist() == [False, True, True]
