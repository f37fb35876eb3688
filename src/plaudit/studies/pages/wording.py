"""Numbers and lists as a reader wants them."""

from collections.abc import Sequence


def number(value: float) -> str:
    """Three significant digits, or all the whole ones."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(names: Sequence[str], most: int = 4) -> str:
    """Such as "a, b and c", or "a, b, c and 7 more"."""
    shown = [*names[: most - 1], f"{len(names) - most + 1:,} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def printable(text: str, most: int | None = None) -> str:
    """One line with no control characters, shortened in the middle, since names often differ at their ends."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if most is None or len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"
