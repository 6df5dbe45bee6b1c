"""The cases of `bench/run scale`: a server with a million runs, with several nodes, and for a long time."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.request import Request, urlopen

from . import cluster, django_admin, postgres, processes, upstream
from .checks import TIMEOUT, expect, wait_for
from .client import call
from .engines import RETOMA, RETOMA_SECRETS, start_retoma
from .report import number, table_head, table_line
from .settings import PORT, Settings
from .site import Site, empty_site
from .versions import versions
from .workloads import CONNECTIONS, Samples, load, start

Case = Callable[[Settings, int], Samples]
PAGES = [
    "/api/runs",
    "/api/runs?flow=flaky",
    "/api/runs?status=FAILED",
    "/api/runs?label=recife",
    "/api/runs?label=absent",
    "/api/runs?key=absent",
    "/api/runs?until=2020-01-01",
    "/metrics",
    "/",
    "/runs",
    "/runs?status=FAILED",
    "/runs?label=recife",
    "/runs?label=recife&status=FAILED",
    "/attention",
]
LEDGER_PAGES = [
    "/api/runs/{run}/items",
    "/api/runs/{run}/items?status=failed&cursor={cursor}",
    "/api/runs/{run}/items?status=succeeded",
    "/api/runs/{run}/causes",
    "/runs/{run}",
    "/runs/{run}?items=failed&item={cursor}",
    "/runs/{run}?find=777",
    "/runs/{run}/items/{cursor}",
]
SOAK_READINGS = 5
SIGNAL_SAMPLES = 100
PARKING_SECONDS = 0.05
SITE_DELAY_SECONDS = 0.3
WORKER_COUNT = 3  # also written in django-workers.yaml
WORKERS_TARGET = 2.5


def get(path: str) -> None:
    headers = {"Authorization": f"Bearer {RETOMA_SECRETS['RETOMA_TOKEN']}"}
    with urlopen(Request(f"http://127.0.0.1:{PORT}{path}", headers=headers), timeout=TIMEOUT) as reply:
        expect(reply.url.endswith(path) and reply.read(), f"{path} gave no page")


def milliseconds(work: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - began)

    return statistics.median(once() for _ in range(repeats))


def fill(workload: str, runs: int, flow: str | None = None) -> None:
    expect(load(RETOMA, workload, CONNECTIONS, 10 * TIMEOUT, runs, flow)["runs"] == runs, "the runs took too long")


def lists(settings: Settings, runs: int) -> Samples:
    with empty_site(settings) as site:
        start(RETOMA, site)
        fill("chain", runs, "labelled")
        for path in PAGES:
            yield f"`GET {path}`, ms", milliseconds(partial(get, path), settings.repeats)
        command = [str(settings.binary), "runs", "--store", str(site.directory / "store")]
        list_runs = partial(subprocess.check_output, command, env=os.environ | RETOMA_SECRETS, stderr=subprocess.STDOUT)
        yield "`retoma runs`, ms", milliseconds(list_runs, settings.repeats)
        site.stop()
        yield "restart, ms", 1000 * start(RETOMA, site)


def waiting(settings: Settings, runs: int) -> Samples:
    with empty_site(settings) as site:
        start(RETOMA, site)
        upstream.reset()
        fill("parked", runs)
        wait_for(lambda: upstream.runs_seen() >= runs, "every run's first attempt")
        yield "memory, MiB", site.rss_mib()
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            replies = pool.map(call, [RETOMA.url("wake")] * CONNECTIONS, [{}] * CONNECTIONS)
            yield f"the latest of {CONNECTIONS} wakings, ms", max(reply["late"] for reply in replies)


def time_signals(flow: str, signal_port: int) -> float:
    """The median milliseconds from sending a signal until the mock gets the next step's request."""

    def time_signal(index: int) -> float:
        run = call(RETOMA.url(flow), {"id": f"signal-{index}"})["id"]
        time.sleep(PARKING_SECONDS)
        began = time.monotonic()
        call(f"http://127.0.0.1:{signal_port}/api/runs/{run}/signals/go", {}, RETOMA_SECRETS["RETOMA_TOKEN"])
        return 1000 * (upstream.wait_for_runs(index + 1) - began)

    upstream.reset()
    return statistics.median(map(time_signal, range(SIGNAL_SAMPLES)))


def measure_signals(settings: Settings, run_count: int) -> Samples:
    with empty_site(settings) as site:
        start(RETOMA, site)
        fill("parked", run_count, "awaiting")
        yield "memory, MiB", site.rss_mib()
        yield "signal to next step, ms", time_signals("awaiting", PORT)
    with empty_site(settings) as site:
        postgres.start(site)
        for port in (PORT, PORT + 1):
            start_retoma(site, postgres.URL, port)
            site.wait_for_port(port)
        yield "through another node, to a parked run, ms", time_signals("awaiting", PORT + 1)
        yield "through another node, to a run in memory, ms", time_signals("awaiting-briefly", PORT + 1)


def page_ledger(settings: Settings, item_count: int) -> Samples:
    with empty_site(settings) as site:
        start(RETOMA, site)
        run = call(RETOMA.url("refused"), {"count": item_count})["run"]
        last_page = f"1.{item_count - 50}"
        for page in LEDGER_PAGES:
            path = page.format(run=run, cursor=last_page)
            yield f"`GET {page}`, ms", milliseconds(partial(get, path), settings.repeats)


def count_written_bytes(site: Site) -> int:
    return int(Path(f"/proc/{site.processes[0].pid}/io").read_text().split("\nwrite_bytes:")[1].split()[0])


def measure_bytes(settings: Settings, item_count: int) -> Samples:
    for concurrency in (10, 1000):
        with empty_site(settings) as site:
            start(RETOMA, site)
            upstream.reset()
            before = count_written_bytes(site)
            call(RETOMA.url(f"post-{concurrency}"), {"items": list(range(item_count))})
            upstream.expect_calls(item_count, 1)
            byte_count = count_written_bytes(site) - before
            yield f"kB for each item at concurrency {concurrency}", byte_count / item_count / 1000


def nodes(settings: Settings, most: int) -> Samples:
    with empty_site(settings) as site:
        postgres.start(site)
        for count in range(1, most + 1):
            start_retoma(site, postgres.URL, PORT + count - 1)
            site.wait_for_port(PORT + count - 1)
            upstream.reset()
            each = partial(load, workload="writes", connections=CONNECTIONS // count, seconds=settings.seconds)
            with ThreadPoolExecutor(count) as pool:
                results = list(pool.map(each, [replace(RETOMA, port=PORT + node) for node in range(count)]))
            upstream.expect_calls(int(sum(result["runs"] for result in results)), 3)
            yield f"`writes` with {count}, runs/s", sum(result["runs"] / result["seconds"] for result in results)


def measure_workers(settings: Settings, row_count: int) -> Samples:
    with empty_site(settings) as site:
        django_admin.start_server(site, SITE_DELAY_SECONDS)
        start(RETOMA, site)

        def time_job(flow: str, worker_count: int) -> float:
            began = time.monotonic()
            django_admin.enter_orders(site, RETOMA.url(flow), row_count, worker_count)
            return time.monotonic() - began

        django_admin.enter_orders(site, RETOMA.url("django"), 2)  # warm-up
        serial_seconds = time_job("django", 1)
        yield "one worker, s", serial_seconds
        concurrent_seconds = time_job("django-workers", WORKER_COUNT)
        yield f"{WORKER_COUNT} workers, s", concurrent_seconds
        yield f"times faster (target {WORKERS_TARGET}×)", serial_seconds / concurrent_seconds


def resources(site: Site) -> Iterator[tuple[str, float]]:
    family = processes.family(process.pid for process in site.processes)
    yield "MiB", site.rss_mib()
    yield "open files", len(list(Path(f"/proc/{family[0]}/fd").iterdir()))
    yield "processes", len(family)


def soak(settings: Settings, seconds: int) -> Samples:
    workloads, lap = ["chain", "flaky", "writes"], seconds // SOAK_READINGS
    with empty_site(settings) as site, ThreadPoolExecutor(len(workloads)) as pool:
        start(RETOMA, site)
        for reading in range(1, SOAK_READINGS + 1):
            upstream.reset()
            loads = pool.map(partial(load, RETOMA, connections=CONNECTIONS // 4, seconds=lap), workloads)
            yield f"runs in lap {reading}", sum(result["runs"] for result in loads)
            yield from ((f"{name} after lap {reading}", value) for name, value in resources(site))


# The name, the case, what its size counts, and its size.
CASES: list[tuple[str, Case, str, int]] = [
    ("lists", lists, "ended runs", 1_000_000),
    ("waiting", waiting, "waiting runs", 1_000_000),
    ("signals", measure_signals, "runs that wait for a signal", 1_000_000),
    ("ledger", page_ledger, "failed items", 100_000),
    ("bytes", measure_bytes, "POSTs", 5_000),
    ("nodes", nodes, "nodes", 3),
    ("capped", cluster.measure_capped_nodes, "runs", 1_000),
    ("enqueue", cluster.measure_enqueue, "queued runs", 20_000),
    ("database", cluster.measure_database_load, "runs", 3_000),
    ("access", cluster.measure_access, "rounds", 15),
    ("workers", measure_workers, "rows", 45),
    ("soak", soak, "seconds", 600),
]


def time_at_scale(names: list[str], size: int | None, settings: Settings) -> None:
    print(table_head("Case", "Size", "Figure", "Value"), flush=True)
    with upstream.running():
        for name, case, unit, usual in (entry for entry in CASES if entry[0] in names):
            for figure, value in case(settings, size or usual):
                print(table_line(f"`{name}`", f"{size or usual:,} {unit}", figure, number(value)), flush=True)
    print(f"\n{versions(settings.binary, has_django='workers' in names)}")
