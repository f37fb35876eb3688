"""The subcommands that write a page."""

import plaudit


def report(
    folder: str, /, *folders: str, out: str | None = None, measure: str | None = None, figures: str | None = None
) -> None:
    """Compare runs, finished or not, in one page and one table: report.html and results.csv.

    Args:
        folder: A run, a study, or a folder that holds them at any depth.
        folders: More of those.
        out: The folder to write in. By default the one given, or report/ if there are several.
        measure: What scores a run: evaluation or training. By default the closing evaluation, if every
            finished run has one.
        figures: png, svg or pdf, to also save the charts, in figures/ beside the page.
    """
    result = plaudit.report(folder, *folders, out=out, measure=measure, figures=figures)
    print(f"{result.summary()}\n\nsaved in {result.path}")
