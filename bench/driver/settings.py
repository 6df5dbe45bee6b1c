"""The paths, ports and options that the whole driver shares."""

from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent
PORT = 18080  # an engine serves here, and may use the ports above it up to OpenSSH's
SSH_PORT = 18087  # also written in the flows
DJANGO_PORT = 18088  # also written in the flows
POSTGRES_PORT = 18089
MOCK_PORT = 18090  # also written in the flows
MOCK_URL = f"http://127.0.0.1:{MOCK_PORT}"


@dataclass(frozen=True)
class Settings:
    """The options of a comparison, which `bench/run --help` explains."""

    binary: Path
    data: Path
    cache: Path
    seconds: int
    repeats: int
    parked: int
    slow_fsync: bool
