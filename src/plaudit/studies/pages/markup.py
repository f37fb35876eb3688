"""HTML in which text is always escaped. A page has no scripts, and its policy forbids them and the network."""

import html
from collections.abc import Iterable, Sequence
from importlib import resources

SIGNATURE = "Made by plaudit"  # in every page and figure, so that we know which files we may replace
MOST_SERIES = 12  # in one figure


class Html(str):
    """Markup, as opposed to text."""


def tag(name: str, /, *children: str, **attributes: str) -> Html:
    """An element. `class_` stands for `class`, and `aria_label` for `aria-label`."""
    pairs = [f' {key.strip("_").replace("_", "-")}="{html.escape(value)}"' for key, value in attributes.items()]
    inner = "".join(child if isinstance(child, Html) else html.escape(child) for child in children)
    return Html(f"<{name}{''.join(pairs)}>" + ("" if name in ("input", "meta") else f"{inner}</{name}>"))


def section(title: str, *children: str) -> Html:
    return tag("section", tag("h2", title), *children)


def bullets(items: Iterable[str], **attributes: str) -> Html:
    return tag("ul", *(tag("li", item) for item in items), **attributes)


def folded(title: str, *children: str, is_open: bool = False) -> Html:
    return tag("details", tag("summary", title), *children, **({"open": ""} if is_open else {}))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    """The first cell of each row names it. A table wider than the screen scrolls sideways."""
    head = tag("tr", *(tag("th", name, scope="col") for name in header))
    body = [tag("tr", tag("th", name, scope="row"), *(tag("td", cell) for cell in cells)) for name, *cells in rows]
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body)), class_="scrolls", tabindex="0")


def with_remark(text: str, remark: str, strong: bool = False) -> Html:
    """A table's cell, with small print under it."""
    return tag("span", tag("strong", text) if strong else text, tag("small", remark))


def page(subject: str, headline: str, lead: Iterable[str], *sections: str) -> bytes:
    style = resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    picked = ",".join(f"figure:has(.pick-{index}:checked) .series-{index}" for index in range(MOST_SERIES))
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="generator", content=SIGNATURE),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'"),
        tag("title", subject),
        tag("style", Html(f"{style}{picked} {{ opacity: 1; }}\n")),
    )
    header = tag("header", tag("p", subject, class_="subject"), tag("h1", headline), *(tag("p", line) for line in lead))
    document = tag("html", head, tag("body", tag("main", header, *sections)), lang="en")
    return f"<!DOCTYPE html>\n{document}\n".encode(errors="replace")
