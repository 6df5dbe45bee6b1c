"""Times the cases of the command line, and prints a line for each as it ends."""

import shutil
import sys
import tempfile
from pathlib import Path

from . import upstream
from .cases import CASES, Case
from .checks import Failure
from .report import number, table_head, table_line
from .settings import BENCH
from .shell import Shell, Timing
from .versions import versions


def measure(case: Case, size: int, binary: Path, data: Path, timeout: int) -> Timing:
    with tempfile.TemporaryDirectory(prefix="retoma-bench-", dir=data) as directory:
        shutil.copytree(BENCH / "commands", directory, dirs_exist_ok=True)
        return case(Shell(binary, Path(directory), timeout), size)


def time_commands(names: list[str], size: int | None, binary: Path, data: Path, timeout: int) -> bool:
    """Returns whether every case gave the right result."""
    right = True
    print(table_head("Case", "Size", "Time, ms", "Peak memory, MiB"), flush=True)
    with upstream.running():
        for name, case, unit, sizes in (entry for entry in CASES if entry[0] in names):
            for count in [size] if size else sizes:
                try:
                    timing = measure(case, count, binary, data, timeout)
                    figures = number(1000 * timing.seconds), number(timing.peak_mib)
                except Failure as failure:
                    print(f"{name}: FAILED: {failure}", file=sys.stderr)
                    right, figures = False, ("failed", "")
                print(table_line(f"`{name}`", f"{count:,} {unit}", *figures), flush=True)
    print(f"\n{versions(binary)}")
    return right
