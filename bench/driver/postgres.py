"""A private PostgreSQL with its default settings, so fsync and synchronous_commit are on."""

import os
import shutil
import subprocess
from pathlib import Path

from .checks import expect, wait_for
from .settings import POSTGRES_PORT
from .site import Site

URL = f"postgres://bench@127.0.0.1:{POSTGRES_PORT}/postgres"


def tool(name: str) -> Path:
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    expect(found, "this row needs Debian's postgresql package")
    return found[-1]


def start(site: Site) -> None:
    home = site.directory / "postgres"
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    if not home.exists():
        home.mkdir()
        if user:
            shutil.chown(home, user)
        site.run([tool("initdb"), "-D", home, "-U", "bench", "-A", "trust", "-E", "UTF8"], user=user)
    site.spawn([tool("postgres"), "-D", home, "-h", "127.0.0.1", "-p", POSTGRES_PORT, "-k", ""], user=user)
    ready = [str(tool("pg_isready")), "-q", "-d", URL]
    wait_for(lambda: site.alive() and subprocess.call(ready) == 0, "PostgreSQL")
