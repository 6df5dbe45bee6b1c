"""The cases of `bench/run scale` about access control, queues and several nodes."""

import os
import statistics
import subprocess
import time
from dataclasses import replace

from . import postgres, upstream
from .checks import TIMEOUT
from .engines import RETOMA, RETOMA_ON_POSTGRES, start_retoma
from .settings import PORT, Settings
from .site import Site, empty_site
from .workloads import CONNECTIONS, Samples, load, start

RUNS_PER_NODE = 8  # one flow gets half
ENQUEUE_SAMPLES = 500


def create_token(site: Site) -> str:
    command = [str(site.settings.binary), "token", "create", "bench", "--role", "operator", "--flow", "writes"]
    env = os.environ | {"RETOMA_STORE": str(site.directory / "store")}
    return subprocess.check_output(command, env=env, text=True).strip()


def measure_access(settings: Settings, round_count: int) -> Samples:
    """Alternates a public webhook, which has no actor, with the API under a token that is limited to the flow."""
    with empty_site(settings) as site:
        start(RETOMA, site)
        api = replace(RETOMA, prefix="/api/flows", suffix="/runs?wait=true", token=create_token(site))

        def measure_rate(is_api: bool) -> float:
            result = load(api if is_api else RETOMA, "writes", CONNECTIONS, 1)
            return result["runs"] / result["seconds"]

        rates = [(measure_rate(False), measure_rate(True)) for _ in range(round_count)]
        yield "public webhook, runs/s", statistics.median(hook for hook, _ in rates)
        yield "API with a token, as % of that", statistics.median(100 * api / hook for hook, api in rates)


def measure_enqueue(settings: Settings, queued_count: int) -> Samples:
    with empty_site(settings) as site:
        site.env["RETOMA_MAX_RUNS"] = str(RUNS_PER_NODE)
        start(RETOMA_ON_POSTGRES, site)
        added_count = 0
        for count in (queued_count // 100, queued_count // 5, queued_count):
            load(RETOMA, "parked", CONNECTIONS, TIMEOUT, count - added_count, "stalled")
            seconds = load(RETOMA, "parked", 1, TIMEOUT, ENQUEUE_SAMPLES, "stalled")["seconds"]
            added_count = count
            yield f"a start behind {count:,}, ms", 1000 * seconds / ENQUEUE_SAMPLES


def measure_capped_nodes(settings: Settings, run_count: int) -> Samples:
    """All starts go to the first node, so the others get their runs from the store."""
    with empty_site(settings) as site:
        site.env["RETOMA_MAX_RUNS"] = str(RUNS_PER_NODE)
        postgres.start(site)
        for node_count in (1, 2, 3):
            start_retoma(site, postgres.URL, PORT + node_count - 1)
            site.wait_for_port(PORT + node_count - 1)
            upstream.reset()
            began = time.monotonic()
            load(RETOMA, "parked", 8, TIMEOUT, run_count, "slow")
            yield f"runs/s with {node_count}", run_count / (upstream.wait_for_runs(run_count) - began)
            upstream.expect_calls(run_count, 1)


def read_database_counters() -> list[int]:
    """The number of writing transactions, and of WAL bytes, so far."""
    query = "SELECT pg_snapshot_xmax(pg_current_snapshot()), pg_current_wal_insert_lsn() - '0/0'"
    line = subprocess.check_output([postgres.tool("psql"), postgres.URL, "-Atc", query], text=True)
    return [int(counter) for counter in line.split("|")]


def measure_database_load(settings: Settings, run_count: int) -> Samples:
    with empty_site(settings) as site:
        start(RETOMA_ON_POSTGRES, site)
        for workload, connection_count in [("chain", CONNECTIONS), ("writes", 1), ("writes", CONNECTIONS)]:
            before = read_database_counters()
            load(RETOMA, workload, connection_count, TIMEOUT, run_count)
            transactions, wal_bytes = (new - old for old, new in zip(before, read_database_counters(), strict=True))
            yield f"`{workload}` at {connection_count}: transactions for each run", transactions / run_count
            yield f"`{workload}` at {connection_count}: kB of WAL for each run", wal_bytes / run_count / 1000
