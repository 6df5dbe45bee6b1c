"""The directory and the processes of one engine under test."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import processes
from .checks import TIMEOUT, Failure, expect, wait_for
from .client import listening
from .settings import BENCH, MOCK_PORT, MOCK_URL, PORT, Settings

Command = Sequence[str | int | Path]


class Site:
    def __init__(self, settings: Settings, directory: Path) -> None:
        self.settings = settings
        self.directory = directory
        self.log = directory / "log"
        self.env = os.environ | {"PORT": str(PORT), "MOCK_URL": MOCK_URL, "NODE_ENV": "production", "DO_NOT_TRACK": "1"}
        self.launcher: list[Path] = []
        self.processes: list[subprocess.Popen[bytes]] = []

    def spawn(self, command: Command, env: Mapping[str, str] | None = None, user: str | None = None) -> None:
        with self.log.open("ab") as log:
            self.processes.append(
                subprocess.Popen(
                    [str(word) for word in (*self.launcher, *command)],
                    cwd=self.directory,
                    env={**self.env, **(env or {})},
                    user=user,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            )

    def run(self, command: Command, user: str | None = None) -> None:
        self.spawn(command, user=user)
        expect(self.processes[-1].wait(TIMEOUT) == 0, f"{command[0]} failed")
        self.processes.pop()

    def slow_down_fsync(self) -> None:
        launcher = self.directory / "slow_fsync"
        self.run(["cc", "-O2", "-pthread", "-o", launcher, BENCH / "slow_fsync.c"])
        self.launcher = [launcher]

    def alive(self) -> bool:
        expect(all(process.poll() is None for process in self.processes), "the engine exited")
        return True

    def wait_for_port(self, port: int) -> None:
        wait_for(lambda: self.alive() and listening(port), f"port {port}")

    def rss_mib(self) -> float:
        return processes.rss_mib(process.pid for process in self.processes)

    def stop(self) -> None:
        while self.processes:
            processes.stop(self.processes.pop())


@contextmanager
def empty_site(settings: Settings) -> Iterator[Site]:
    """A new site, whose processes and files are gone afterwards. A failure gets the end of its log."""
    for port in range(PORT, MOCK_PORT):
        expect(not listening(port), f"port {port} is already in use")
    with tempfile.TemporaryDirectory(prefix="retoma-bench-", dir=settings.data) as directory:
        site = Site(settings, Path(directory))
        site.directory.chmod(0o711)  # PostgreSQL may run as another user
        site.log.touch()
        try:
            if settings.slow_fsync:
                site.slow_down_fsync()
            yield site
        except Failure as failure:
            raise Failure(f"{failure}\n{site.log.read_text(errors='replace')[-2000:]}") from None
        finally:
            site.stop()
