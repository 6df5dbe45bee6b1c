"""The workloads. Each starts an engine, checks every reply, and yields samples of named figures."""

import json
import secrets
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from . import django_admin, upstream
from .checks import TIMEOUT, expect, wait_for
from .client import call
from .engines import Engine
from .settings import BENCH, PORT, Settings
from .site import Site, empty_site

Samples = Iterator[tuple[str, float]]
Workload = Callable[[Engine, Settings], Samples]

CONNECTIONS = 64
SIGNALLED_RUNS = 3000
BROWSER_ROUNDS = 200
ACTIONS_IN_A_ROUND = 7
DJANGO_ROWS = 50


def start(engine: Engine, site: Site) -> float:
    """Start the engine, and return the seconds until its first correct chain run."""
    began = time.monotonic()
    engine.start(site)
    site.wait_for_port(PORT)
    wait_for(
        lambda: site.alive() and call(engine.url("chain"), {"id": secrets.token_hex(8), "n": 0}).get("n") == 10,
        "a correct chain run",
    )
    return time.monotonic() - began


def load(
    engine: Engine,
    workload: str,
    connections: int,
    seconds: int,
    runs: int = 10**9,
    flow: str | None = None,
    paths_file: Path | None = None,
) -> dict[str, float]:
    options = ["-t1", f"-c{connections}", f"-d{seconds + TIMEOUT}", f"--timeout={TIMEOUT}", f"-s{BENCH / 'load.lua'}"]
    options += [f"-HAuthorization: Bearer {engine.token}"] if engine.token else []
    arguments = [workload, secrets.token_hex(4), str(seconds), str(runs), *([str(paths_file)] if paths_file else [])]
    url = engine.url(flow or workload)
    wrk = subprocess.run(["wrk", *options, url, "--", *arguments], capture_output=True, text=True)
    last = (wrk.stdout + wrk.stderr).strip().splitlines()[-1]
    expect(wrk.returncode == 0, last)
    return dict(json.loads(last))


def throughput(engine: Engine, settings: Settings, workload: str, calls_each: int) -> Samples:
    load(engine, workload, CONNECTIONS, settings.seconds)  # warm-up
    for _ in range(settings.repeats):
        upstream.reset()
        result = load(engine, workload, CONNECTIONS, settings.seconds)
        if calls_each:
            upstream.expect_calls(int(result["runs"]), calls_each)
        yield "runs/s", result["runs"] / result["seconds"]


def chain(engine: Engine, settings: Settings) -> Samples:
    with empty_site(settings) as site:
        start(engine, site)
        yield from throughput(engine, settings, "chain", calls_each=0)
        for _ in range(settings.repeats):
            yield "p50 at one connection, ms", load(engine, "chain", 1, settings.seconds)["p50_ms"]


def flaky(engine: Engine, settings: Settings) -> Samples:
    with empty_site(settings) as site:
        start(engine, site)
        yield from throughput(engine, settings, "flaky", calls_each=3)


def writes(engine: Engine, settings: Settings) -> Samples:
    with empty_site(settings) as site:
        start(engine, site)
        yield from throughput(engine, settings, "writes", calls_each=3)


def parked(engine: Engine, settings: Settings) -> Samples:
    runs = settings.parked
    for _ in range(settings.repeats):
        with empty_site(settings) as site:
            start(engine, site)
            time.sleep(settings.seconds)
            idle = site.rss_mib()
            upstream.reset()
            accepted = load(engine, "parked", CONNECTIONS, 3 * TIMEOUT, runs)["runs"]
            expect(accepted == runs, f"only {accepted} runs were accepted in time")
            wait_for(lambda: upstream.runs_seen() >= runs, "every run's first attempt")
            time.sleep(settings.seconds)
            grown = site.rss_mib() - idle
            upstream.expect_calls(runs, 1)
            yield "KiB for each waiting run", grown * 1024 / runs


def signal_runs(engine: Engine, site: Site) -> dict[str, float]:
    """Start runs that wait for a callback, call them all back, and return the rates."""
    upstream.reset()
    began = time.monotonic()
    load(engine, "parked", CONNECTIONS, TIMEOUT, SIGNALLED_RUNS, f"signalled{engine.send_suffix}")
    wait_for(lambda: upstream.count_callbacks() >= SIGNALLED_RUNS, "every run's callback URL")
    start_seconds = time.monotonic() - began
    paths_file = site.directory / "callbacks.txt"
    paths_file.write_text("".join(f"{urlsplit(url).path}\n" for url in upstream.list_callbacks()))
    began = time.monotonic()
    load(engine, "parked", CONNECTIONS, TIMEOUT, SIGNALLED_RUNS, paths_file=paths_file)
    signal_seconds = upstream.wait_for_runs(SIGNALLED_RUNS) - began
    upstream.expect_calls(SIGNALLED_RUNS, 1)
    return {"signals/s": SIGNALLED_RUNS / signal_seconds, "runs/s": SIGNALLED_RUNS / (start_seconds + signal_seconds)}


def signalled(engine: Engine, settings: Settings) -> Samples:
    with empty_site(settings) as site:
        start(engine, site)
        signal_runs(engine, site)  # warm-up
        for _ in range(settings.repeats):
            yield from signal_runs(engine, site).items()


def cold(engine: Engine, settings: Settings) -> Samples:
    for _ in range(settings.repeats):
        with empty_site(settings) as site:
            yield "first start, ms", 1000 * start(engine, site)
            site.stop()
            start(engine, site)
            time.sleep(settings.seconds)
            yield "idle memory, MiB", site.rss_mib()


def fill_forms(engine: Engine, rounds: int) -> float:
    """Make one browser run, and return its actions a second by the page's own clock."""
    run = secrets.token_hex(4)
    reply = call(engine.url("browser"), {"id": run, "rounds": rounds})
    expect(reply, "the browser run failed")
    texts = [text.split() for text in reply["confirmations"]]
    wanted = [["Saved", ",".join(f"{run}-{field}{i}" for field in "abcde")] for i in range(rounds)]
    expect([text[:2] for text in texts] == wanted, f"wrong confirmations: {texts[:2]}")
    return ACTIONS_IN_A_ROUND * (rounds - 1) * 1000 / (int(texts[-1][2]) - int(texts[0][2]))


def browser(engine: Engine, settings: Settings) -> Samples:
    with empty_site(settings) as site:
        engine.start(site)
        site.wait_for_port(PORT)
        fill_forms(engine, 5)  # warm-up
        for _ in range(settings.repeats):
            yield "actions/s", fill_forms(engine, BROWSER_ROUNDS)


def measure_django(engine: Engine, settings: Settings) -> Samples:
    with empty_site(settings) as site:
        django_admin.start_server(site)
        engine.start(site)
        site.wait_for_port(PORT)
        django_admin.enter_orders(site, engine.url("django"), 20)  # warm-up, which also fills the list's first page
        for _ in range(settings.repeats):
            save_times = django_admin.enter_orders(site, engine.url("django"), DJANGO_ROWS)
            yield "rows/s", (DJANGO_ROWS - 1) / (save_times[-1] - save_times[0])
