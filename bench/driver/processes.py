"""A process and its descendants: their memory, and their end."""

import os
import signal
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def family(roots: Iterable[int]) -> list[int]:
    parents = {}
    for entry in Path("/proc").iterdir():
        if entry.name.isdigit():
            with suppress(OSError):
                parents[int(entry.name)] = int((entry / "stat").read_text().rpartition(")")[2].split()[1])
    found = [pid for pid in roots if pid in parents]
    for ancestor in found:
        found += [pid for pid, parent in parents.items() if parent == ancestor]
    return found


def rss_mib(roots: Iterable[int]) -> float:
    kib = 0
    for pid in family(roots):
        with suppress(OSError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            kib += sum(int(line.split()[1]) for line in lines if line.startswith("Rss:"))
    return kib / 1024


def stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is not None:
        return
    pids = family([process.pid])
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(5)
    for pid in family(pids):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    process.wait()
