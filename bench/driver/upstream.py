"""Starts the mock, and checks what it saw."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .checks import expect, wait_for
from .client import call, listening
from .processes import stop
from .settings import BENCH, MOCK_PORT, MOCK_URL


@contextmanager
def running() -> Iterator[None]:
    expect(not listening(MOCK_PORT), f"port {MOCK_PORT} is already in use")
    mock = subprocess.Popen([sys.executable, BENCH / "mock.py", str(MOCK_PORT)])
    try:
        wait_for(lambda: listening(MOCK_PORT), "the mock")
        yield
    finally:
        stop(mock)


def reset() -> None:
    call(f"{MOCK_URL}/reset")


def runs_seen() -> int:
    return int(call(f"{MOCK_URL}/stats")["runs"])


def expect_calls(runs: int, each: int) -> None:
    seen = call(f"{MOCK_URL}/stats")
    expect(seen == {"runs": runs, "calls_each": [each]}, f"{runs} runs should make {each} calls each, not {seen}")


def count_callbacks() -> int:
    return int(call(f"{MOCK_URL}/progress")["callbacks"])


def list_callbacks() -> list[str]:
    return list(call(f"{MOCK_URL}/callbacks")["urls"])


def wait_for_runs(run_count: int) -> float:
    """Wait until that many runs have called, and return the monotonic time of the last call."""
    wait_for(lambda: call(f"{MOCK_URL}/progress")["runs"] >= run_count, f"the calls of {run_count} runs")
    return float(call(f"{MOCK_URL}/progress")["last_call_at"])
