"""Prints settings.md from the declarations: python docs/make_settings.py > docs/settings.md"""

from plaudit.algorithms import ALGORITHMS
from plaudit.core.options import RunOptions
from plaudit.policies.architecture import Architecture

INTRODUCTION = """\
# Every setting

A keyword `n_steps`, a flag `--n-steps` and a file's key are the same thing. [Training](training.md#settings) says how
values are written, and which source outranks which. A preset may change any default below.
"""


def table(title, kinds, names):
    lines = [f"\n## {title}\n", "| Setting | Default | Accepts | Meaning |", "|---|---|---|---|"]
    for name in names:
        # One name can mean different things, as n_steps does with a rollout and with a replay.
        meanings = {}
        for label, kind in kinds.items():
            if declared := kind.declarations().get(name):
                meanings.setdefault((declared.accepts, declared.help), {}).setdefault(declared.shown, []).append(label)
        for (accepts, meaning), defaults in meanings.items():
            cells = f"`{name}`", shown_defaults(defaults, len(kinds)), accepts, meaning
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines)


def shown_defaults(defaults, n_kinds):
    """Each default with its algorithms. Where all have the setting, the commonest goes first and unlabelled."""
    groups = sorted(defaults.items(), key=lambda group: -len(group[1]))
    texts = [f"`{value}` ({', '.join(labels)})" for value, labels in groups]
    if sum(map(len, defaults.values())) == n_kinds:
        texts[0] = f"`{groups[0][0]}`"
    return "; ".join(texts)


def page():
    networks = Architecture.declarations()
    others = dict.fromkeys(name for kind in ALGORITHMS.values() for name in kind.declarations() if name not in networks)
    tables = [
        table("The run", {"run": RunOptions}, RunOptions.declarations()),
        table("Networks", ALGORITHMS, networks),
        table("Learning", ALGORITHMS, others),
    ]
    return INTRODUCTION + "\n".join(tables)


if __name__ == "__main__":
    print(page())
