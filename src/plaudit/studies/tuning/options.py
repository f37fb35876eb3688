"""The settings of a search itself."""

from plaudit.core.options import MOST_SEEDS
from plaudit.core.settings import Settings, setting

FEWEST_AT_ONCE = 8


class TuneOptions(Settings):
    trials: int = setting(40, "How many sets of settings to try, in all.", at_least=1, at_most=10_000)
    check_seeds: int = setting(10, "Fresh seeds for the winner and the untuned.", at_least=2, at_most=MOST_SEEDS)
    at_once: int | None = setting(None, "Trials that may be under way together.", at_least=1)

    @property
    def window(self) -> int:
        return self.at_once or max(FEWEST_AT_ONCE, self.trials // 4)
