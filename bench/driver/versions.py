"""Names what was measured, and on what."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import django_admin, postgres
from .engines import chromium
from .install import NODE_VERSION
from .settings import BENCH


def version_of(program: str | Path) -> str:
    return subprocess.check_output([program, "--version"], text=True, stderr=subprocess.DEVNULL).strip()


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model[1] if model else platform.machine()}, Linux {platform.release()}"


def versions(binary: Path, peers: Sequence[str] = (), has_django: bool = False) -> str:
    found = [version_of(binary)]
    for peer in peers:
        packages = json.loads((BENCH / "peers" / peer / "package.json").read_text())["dependencies"]
        found += [f"`{name}` {version}" for name, version in packages.items()]
    if peers:
        found.append(f"Node.js {NODE_VERSION}")
    if "dbos" in peers:
        found.append(version_of(postgres.tool("postgres")))
    if "playwright" in peers:
        found.append(version_of(chromium()))
    if has_django:
        found.append(f"Django {django_admin.get_version()}")
    return f"{', '.join(found)}. {machine()}."
