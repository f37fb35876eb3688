"""Sums up the repeats of a workload, and lays them side by side."""

from statistics import median

UNITS = {"train": "steps/s", "predict": "calls/s", "race": "s"}
LINE = "{:<28}{:<22}{:>10} {:<8}{:>22}{:>9}{:>16}  {}"
HEADER = LINE.format("workload", "library", "median", "", "least - most", "peak MB", "plaudit's lead", "")


def summarise(name, workload, samples):
    """A row for each contender. `samples` holds each one's measurements, with None for a failure."""
    rows = {}
    for contender, measurements in samples.items():
        row = rows[contender] = {"workload": name, "library": contender, "unit": UNITS[workload.kind]}
        row["measurements"] = measurements
        if all(measurements):
            values = [measurement["value"] for measurement in measurements]
            row |= {"median": median(values), "least": min(values), "most": max(values)}
            row["megabytes"] = max(measurement["megabytes"] for measurement in measurements)

    ours = rows.get("plaudit", {}).get("median")
    for contender, row in rows.items():
        if ours and contender != "plaudit" and "median" in row:
            row["lead"] = row["median"] / ours if workload.kind == "race" else ours / row["median"]
    return sorted(rows.values(), key=lambda row: row["library"] != "plaudit")


def format_row(row):
    if "median" not in row:
        return LINE.format(row["workload"], row["library"], "failed", *[""] * 5).rstrip()
    returns = [f"{measurement['return']:.0f}" for measurement in row["measurements"] if "return" in measurement]
    return LINE.format(
        row["workload"],
        row["library"],
        _figure(row["median"]),
        row["unit"],
        f"{_figure(row['least'])} - {_figure(row['most'])}",
        f"{row['megabytes']:,.0f}",
        f"{row['lead']:.2f}x" if "lead" in row else "",
        f"return {', '.join(returns)}" if returns else "",
    ).rstrip()


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
