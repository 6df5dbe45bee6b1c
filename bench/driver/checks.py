"""How a measurement fails, and how it waits."""

import http.client
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
TIMEOUT = 120  # seconds allowed for a start, or for the last replies of a load


class Failure(Exception):
    """Something went wrong, so there is no figure."""


def expect(condition: object, message: str) -> None:
    if not condition:
        raise Failure(message)


def wait_for(probe: Callable[[], T], what: str) -> T:
    """Poll until the probe gives something true. The pause stays near 1% of the time already waited."""
    start = time.monotonic()
    while True:
        with suppress(OSError, http.client.HTTPException):
            if result := probe():
                return result
        waited = time.monotonic() - start
        expect(waited < TIMEOUT, f"timed out waiting for {what}")
        time.sleep(min(0.1, max(0.001, waited / 100)))
