"""Measure plaudit beside its peers, one fresh process after another. Linux and macOS.

Rates are taken once start-up and compilation are over. A race runs from the start of the process to a target
return; plaudit's evaluations are counted and the peers' are not. Only ratios from one run can be compared.
"""

import argparse
import dataclasses
import fnmatch
import json
import sys
from pathlib import Path

import peers
import table
from measure import measure
from workloads import WORKLOADS


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", default=["*"], metavar="WORKLOAD", help="names or patterns, such as 'sac-*'")
    add("--list", action="store_true", help="list the workloads and stop")
    add(
        "--peers",
        nargs="*",
        choices=peers.REQUIREMENTS,
        default=peers.REQUIREMENTS,
        help="none, if left empty",
    )
    add("--peers-only", action="store_true", help="leave plaudit out")
    add("--peer-python", default=peers.default_python(), help="the interpreter that peers are installed for")
    add("--repeats", type=int, default=1, help="measurements of each library, each with another seed")
    add("--seconds", type=float, default=4, help="how long to time each rate for")
    add("--json", type=Path, metavar="FILE", help="also write every figure here")
    arguments = parser.parse_args()

    if arguments.repeats < 1 or arguments.seconds <= 0:
        parser.error("--repeats and --seconds must be positive")
    names = []
    for pattern in arguments.workloads:
        names += fnmatch.filter(WORKLOADS, pattern) or parser.error(f"no workload {pattern!r}; see --list")
    arguments.workloads = {name: WORKLOADS[name] for name in names}
    return arguments


def contenders(workload, arguments):
    """Each one's label, with its library, its interpreter and the workload as it runs it."""
    if not arguments.peers_only:
        # Variants go first, so that a race's cold run fills the cache for the warm one.
        for label, changes in workload.variants.items():
            changed = dataclasses.replace(workload, settings=workload.settings | changes)
            yield f"plaudit, {label}", ("plaudit", sys.executable, changed)
        yield "plaudit", ("plaudit", sys.executable, workload)
    for peer in workload.peers:
        if peer in arguments.peers:
            yield peer, (peer, peers.install(peer, arguments.peer_python), workload)


def main():
    arguments = parse_arguments()
    if arguments.list:
        for name, workload in arguments.workloads.items():
            print(f"{name:<30}{workload.env:<31}{', '.join([*workload.peers, *workload.variants])}")
        return 0

    rows = []
    print(table.HEADER, flush=True)
    for name, workload in arguments.workloads.items():
        runs = dict(contenders(workload, arguments))
        samples = {label: [] for label in runs}
        # Libraries take turns, so that a slow spell of the machine falls on all alike.
        for seed in range(arguments.repeats):
            for label, run in runs.items():
                samples[label].append(measure(*run, seed, arguments.seconds))
        for row in table.summarise(name, workload, samples):
            rows.append(row)
            print(table.format_row(row), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(rows, indent=2))
    return 0 if all("median" in row for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
