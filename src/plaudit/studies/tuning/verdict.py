"""Says whether tuning helped, from seeds that had no part in choosing the winner."""

from collections.abc import Sequence

import numpy as np

from plaudit.training.evaluation import Evaluation


def verdict_on(tuned: Sequence[float], untuned: Sequence[float]) -> tuple[bool, str]:
    """Whether the tuned settings are shown to be better, and why, from the returns of the same seeds."""
    gains = Evaluation(np.subtract(tuned, untuned), np.ones(len(tuned), int))
    low, high = gains.interval
    figures = (
        f"On {len(tuned)} fresh seeds the tuned settings return {np.mean(tuned):.5g} and the untuned "
        f"{np.mean(untuned):.5g}: a difference of {gains.mean:+.4g} (95% interval {low:+.4g} to {high:+.4g})."
    )
    if low > 0:
        return True, f"{figures} Tuning helped."
    if high < 0:
        return False, f"{figures} The untuned settings are better, so keep them."
    if low == high:
        return False, f"{figures} They do equally well. To look for settings that learn sooner, give fewer steps."
    return False, f"{figures} That could be luck, so it is not shown that tuning helped. More check_seeds may tell."
