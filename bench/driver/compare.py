"""Measures rows for Retoma and for their peers, and prints the table."""

import statistics
import sys
from functools import cache

from . import upstream
from .checks import Failure
from .engines import Engine
from .install import install
from .report import number, table_head, table_line
from .rows import Result, Row
from .settings import Settings
from .versions import versions
from .workloads import Workload


@cache
def medians(workload: Workload, engine: Engine, settings: Settings) -> dict[str, float]:
    """Run a workload once for all the rows that need it. There are no figures if it fails."""
    samples: dict[str, list[float]] = {}
    try:
        for figure, value in workload(engine, settings):
            print(f"{workload.__name__}, {engine.name}: {number(value)} {figure}", file=sys.stderr)
            samples.setdefault(figure, []).append(value)
    except Failure as failure:
        print(f"{workload.__name__}, {engine.name}: FAILED: {failure}", file=sys.stderr)
        return {}
    return {figure: statistics.median(values) for figure, values in samples.items()}


def measure(row: Row, settings: Settings) -> Result | None:
    measured = {engine: medians(row.workload, engine, settings) for engine in (row.retoma, *row.peers)}
    if not all(measured.values()):
        return None
    best = max if row.more_is_better else min
    peer = best(row.peers, key=lambda engine: measured[engine][row.figure])
    return Result(row, measured[row.retoma][row.figure], peer, measured[peer][row.figure])


def print_table(results: list[Result]) -> None:
    print(table_head("Workload", "Figure", "Retoma", "Peer", "Its figure", "Times better", "Target", "Met"))
    for result in results:
        row = result.row
        figures = number(result.ours), result.peer.name, number(result.theirs)
        verdict = f"{result.ratio:.2f}×", f"{row.target}×", "yes" if result.ratio >= row.target else "no"
        print(table_line(f"`{row.name}`", row.figure, *figures, *verdict))


def compare(rows: list[Row], settings: Settings) -> list[Result]:
    """Returns the results of the rows that did not fail."""
    peers = sorted({engine.peer for row in rows for engine in row.peers if engine.peer})
    for peer in peers:
        install(peer, settings.cache)
    with upstream.running():
        results = [result for row in rows if (result := measure(row, settings))]
    print_table(results)
    slow = ", with 2 ms added to each fsync" if settings.slow_fsync else ""
    measured = versions(settings.binary, peers, has_django=any(row.name == "django" for row in rows))
    print(f"\nMedians of {settings.repeats} × {settings.seconds} s{slow}. {measured}")
    return results
