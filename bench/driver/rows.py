"""The rows of the table: what is compared with whom, and the target."""

from dataclasses import dataclass

from . import workloads
from .engines import DBOS, NODE_RED, PLAYWRIGHT, RESTATE, RETOMA, RETOMA_ON_POSTGRES, Engine


@dataclass(frozen=True)
class Row:
    name: str
    workload: workloads.Workload
    figure: str
    peers: tuple[Engine, ...]  # the best of them counts
    target: float  # how many times better Retoma should be
    retoma: Engine = RETOMA

    @property
    def more_is_better(self) -> bool:
        return self.figure.endswith("/s")


@dataclass(frozen=True)
class Result:
    row: Row
    ours: float
    peer: Engine
    theirs: float

    @property
    def ratio(self) -> float:
        """How many times better Retoma is."""
        above, below = (self.ours, self.theirs) if self.row.more_is_better else (self.theirs, self.ours)
        return above / below if below > 0 else float("inf")


SERVERS = (RESTATE, NODE_RED, DBOS)
ROWS = [
    Row("chain", workloads.chain, "runs/s", (RESTATE,), 6),
    Row("chain", workloads.chain, "runs/s", (NODE_RED,), 2),
    Row("chain", workloads.chain, "p50 at one connection, ms", (NODE_RED,), 0.8),
    Row("chain", workloads.chain, "p50 at one connection, ms", (RESTATE,), 10),
    Row("flaky", workloads.flaky, "runs/s", (NODE_RED,), 2),
    Row("parked", workloads.parked, "KiB for each waiting run", (NODE_RED,), 10),
    Row("cold", workloads.cold, "first start, ms", SERVERS, 4),
    Row("cold", workloads.cold, "idle memory, MiB", SERVERS, 4),
    Row("browser", workloads.browser, "actions/s", (PLAYWRIGHT,), 3),
    Row("django", workloads.measure_django, "rows/s", (PLAYWRIGHT,), 1.5),
    Row("writes", workloads.writes, "runs/s", (RESTATE,), 6),
    Row("writes-postgres", workloads.writes, "runs/s", (DBOS,), 6, RETOMA_ON_POSTGRES),
    Row("signalled", workloads.signalled, "runs/s", (RESTATE,), 3),
    Row("signalled", workloads.signalled, "signals/s", (RESTATE,), 3),
]
