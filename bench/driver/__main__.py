"""The command line of the benchmark."""

import argparse
import resource
import signal
import subprocess
import sys
from pathlib import Path

from . import batch, scale
from .cases import CASES
from .chart import chart
from .checks import Failure, expect
from .commands import time_commands
from .compare import compare
from .rows import ROWS
from .settings import BENCH, Settings

RELEASE = BENCH.parent / "target" / "release" / "retoma"
NAMES = {
    "peers": list(dict.fromkeys(row.name for row in ROWS)),
    "batch": list(batch.WORKLOADS),
    "commands": [name for name, *_ in CASES],
    "scale": [name for name, *_ in scale.CASES],
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def absolute(text: str) -> Path:
    return Path(text).expanduser().resolve()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description="Time Retoma beside its peers, or alone.")
    option = parser.add_argument
    option("part", nargs="?", choices=list(NAMES), default="peers", help="what to time (peers)")
    option("--only", help="names with commas between. " + " ".join(f"{k}: {', '.join(v)}." for k, v in NAMES.items()))
    option("--binary", type=absolute, help="the retoma to time (target/release/retoma, built if missing)")
    option("--data", type=absolute, default="/var/tmp", help="where state goes: a real disk, not tmpfs (%(default)s)")

    option = parser.add_argument_group("peers").add_argument
    option("--seconds", type=positive, default=10, help="of each load, and of the pause before reading memory (10)")
    option("--repeats", type=positive, default=3, help="samples behind each median (3)")
    option("--parked", type=positive, default=100_000, help="how many runs to park (100000)")
    option("--slow-fsync", action="store_true", help="add 2 ms to each fsync and fdatasync")
    option("--svg", type=absolute, help="write a bar chart to this file")
    option("--cache", type=absolute, default="~/.cache/workflow-peers", help="where peers go (%(default)s)")

    option = parser.add_argument_group("batch, commands and scale").add_argument
    option("--size", type=positive, help="one size in place of each case's own")
    option("--timeout", type=positive, default=300, help="seconds allowed for one command (300)")

    args = parser.parse_args()
    args.only = args.only.split(",") if args.only else NAMES[args.part]
    if unknown := [name for name in args.only if name not in NAMES[args.part]]:
        parser.error(f"--only takes {', '.join(NAMES[args.part])}, not {', '.join(unknown)}")
    return args


def find_binary(chosen: Path | None) -> Path:
    if chosen is None and not RELEASE.exists():
        subprocess.run(["cargo", "build", "--release", "--locked", "-p", "retoma"], cwd=BENCH.parent, check=True)
    binary = chosen or RELEASE
    expect(binary.is_file(), f"{binary} does not exist")
    return binary


def main() -> bool:
    args = parse()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwind, so that children are stopped
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    binary = find_binary(args.binary)
    if args.part == "commands":
        return time_commands(args.only, args.size, binary, args.data, args.timeout)
    settings = Settings(binary, args.data, args.cache, args.seconds, args.repeats, args.parked, args.slow_fsync)
    if args.part == "batch":
        batch.time_batches(args.only, args.size, settings)
        return True
    if args.part == "scale":
        scale.time_at_scale(args.only, args.size, settings)
        return True
    rows = [row for row in ROWS if row.name in args.only]
    results = compare(rows, settings)
    if args.svg:
        args.svg.write_text(chart(results))
    return len(results) == len(rows)


try:
    sys.exit(0 if main() else 1)
except (Failure, OSError, subprocess.SubprocessError) as error:
    sys.exit(f"FAILED: {error}")
