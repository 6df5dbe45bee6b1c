"""`bench/run batch`: `retoma run` beside a Node.js script that keeps nothing, and beside the durable peers."""

import json
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .checks import expect
from .client import call
from .engines import DBOS, RESTATE, Engine
from .install import install, node
from .report import number, table_head, table_line
from .settings import BENCH, Settings
from .shell import Shell
from .site import empty_site
from .versions import versions
from .workloads import start

TIMEOUT_SECONDS = 300
# The durable peers slow down as a workflow's history grows, so they get no more rows than this.
MAX_PEER_ROW_COUNT = 2_000


@dataclass(frozen=True)
class Workload:
    row_count: int
    concurrency: int | None = None  # set if it POSTs each row


WORKLOADS = {
    "post": Workload(20_000, 32),
    "post-sequential": Workload(10_000, 1),
    "transform": Workload(100_000),
    "join": Workload(100_000),
    "message": Workload(100_000),
}


def create_rows(row_count: int) -> list[dict[str, str]]:
    generator = random.Random(7)
    return [
        {
            "id": str(index),
            "customer": f"c{generator.randrange(row_count)}",
            "name": f"Cliente São João {index}",
            "amount": f"{generator.randrange(1, 10**6) / 100:.2f}",
        }
        for index in range(row_count)
    ]


def write_inputs(directory: Path, row_count: int) -> None:
    rows = create_rows(row_count)
    lines = [",".join(rows[0]), *(",".join(row.values()) for row in rows)]
    (directory / "rows.csv").write_text("\n".join(lines) + "\n", "utf-8")
    (directory / "rows.json").write_text(json.dumps({"rows": rows}))
    customers = {f"c{index}": {"region": f"r{index % 27}", "rate": index % 9} for index in range(row_count)}
    (directory / "customers.json").write_text(json.dumps(customers))


@contextmanager
def start_upstream(settings: Settings) -> Iterator[str]:
    command = [node(settings.cache), BENCH / "batch" / "upstream.mjs"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip() if process.stdout else ""
        finally:
            process.kill()


def time_against_script(name: str, row_count: int, url: str, settings: Settings) -> tuple[float, float]:
    """The median seconds of Retoma and of the script, which take turns."""
    with empty_site(settings) as site:
        shutil.copytree(BENCH / "batch", site.directory, dirs_exist_ok=True)
        write_inputs(site.directory, row_count)
        shell, samples = Shell(settings.binary, site.directory, TIMEOUT_SECONDS), []
        for _ in range(settings.repeats):
            shutil.rmtree(site.directory / "store", ignore_errors=True)
            ours = shell.retoma("run", f"{name}.yaml", "--var", f"base={url}")
            theirs = shell.time_command("script", [str(node(settings.cache)), "baseline.mjs", name, url])
            expect(ours.json() == theirs.json(), f"the script gave {theirs.json()}, and Retoma {ours.json()}")
            samples.append((ours.seconds, theirs.seconds))
    return statistics.median(ours for ours, _ in samples), statistics.median(theirs for _, theirs in samples)


def measure_seconds(work: Callable[[], object]) -> float:
    started_at = time.perf_counter()
    work()
    return time.perf_counter() - started_at


def time_peer(engine: Engine, row_count: int, concurrency: int, url: str, settings: Settings) -> float:
    """The median seconds of one workflow on a warm server, which is given the rows already parsed."""
    body = {"rows": create_rows(row_count), "concurrency": concurrency, "url": url}

    def time_workflow() -> float:
        seconds, seen = measure_seconds(lambda: call(engine.url("batch"), body)), call(f"{url}/")
        expect(seen == {"posts": row_count, "distinct": row_count}, f"{engine.name} sent {seen} for {row_count} rows")
        return seconds

    with empty_site(settings) as site:
        start(engine, site)
        time_workflow()
        return statistics.median(time_workflow() for _ in range(settings.repeats))


def time_batches(names: list[str], size: int | None, settings: Settings) -> None:
    peers = ["restate", "dbos"]
    for peer in peers:
        install(peer, settings.cache)
    print(table_head("Workload", "Rows", "Retoma, s", "Peer", "Its time, s", "Times better"), flush=True)

    def print_row(name: str, row_count: int, ours: float, peer: str, theirs: float) -> None:
        cells = f"`{name}`", f"{row_count:,}", number(ours), peer, number(theirs), f"{theirs / ours:.2f}×"
        print(table_line(*cells), flush=True)

    with start_upstream(settings) as url:
        for name in names:
            row_count, concurrency = size or WORKLOADS[name].row_count, WORKLOADS[name].concurrency
            ours, theirs = time_against_script(name, row_count, url, settings)
            print_row(name, row_count, ours, "Node.js script", theirs)
            if concurrency:
                row_count = min(row_count, MAX_PEER_ROW_COUNT)
                ours, _ = time_against_script(name, row_count, url, settings)
                for engine in (RESTATE, DBOS):
                    print_row(
                        name, row_count, ours, engine.name, time_peer(engine, row_count, concurrency, url, settings)
                    )
    print(f"\nMedians of {settings.repeats}. {versions(settings.binary, peers)}")
