"""Runs Retoma's command line in a directory, and takes its time and peak memory."""

import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .checks import Failure, expect
from .engines import RETOMA_SECRETS


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mib: float
    stdout: Path

    def json(self) -> dict[str, Any]:
        return dict(json.loads(self.stdout.read_bytes()))


@dataclass(frozen=True)
class Shell:
    binary: Path
    directory: Path
    timeout: int

    def retoma(self, *arguments: str, exit_code: int = 0) -> Timing:
        return self.time_command(arguments[0], [str(self.binary), "--store", "store", *arguments], exit_code)

    def time_command(self, name: str, arguments: list[str], exit_code: int = 0) -> Timing:
        stdout, stderr, usage = (self.directory / f"{name}.{end}" for end in ("out", "err", "usage"))
        # GNU time takes the peak, because a child of this process would inherit this process's own.
        limit = ["timeout", "--foreground", "--signal=KILL", str(self.timeout)]
        command = ["time", "-qf%M", f"-o{usage}", *limit, *arguments]
        with stdout.open("wb") as out, stderr.open("wb") as err:
            began = time.perf_counter()
            code = subprocess.call(command, cwd=self.directory, env=os.environ | RETOMA_SECRETS, stdout=out, stderr=err)
            seconds = time.perf_counter() - began
        expect(seconds < self.timeout, f"no end within {self.timeout} s")
        if code != exit_code:
            raise Failure(f"exit code {code}: {stderr.read_text()[-500:]}{stdout.read_text()[:500]}")
        return Timing(seconds, int(usage.read_text()) / 1024, stdout)

    def run(self, flow: str, wanted: object, given: object = None, exit_code: int = 0) -> Timing:
        """Run a flow of bench/commands/ on the given input, and check its output."""
        (self.directory / "input.json").write_text(json.dumps(given or {}))
        timing = self.retoma("run", f"{flow}.yaml", "--json", "--input", "@input.json", exit_code=exit_code)
        output = timing.json()["output"]
        expect(output == wanted, f"the output is {output!s:.200}, not {wanted!s:.200}")
        return timing
