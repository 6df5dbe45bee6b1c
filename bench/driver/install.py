"""Installs the peers and their Node.js into the cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from .settings import BENCH

NODE_VERSION = "26.10.0"


def node(cache: Path) -> Path:
    return cache / "conda" / f"nodejs-{NODE_VERSION}" / "bin" / "node"


def install(peer: str, cache: Path) -> None:
    tools = node(cache).parent
    if not tools.exists():
        create = ["micromamba", "create", "-qy", "-p", str(tools.parent), "-c", "conda-forge", f"nodejs={NODE_VERSION}"]
        subprocess.run(create, stdout=sys.stderr, check=True)
    directory = cache / peer
    shutil.copytree(BENCH / "peers" / peer, directory, dirs_exist_ok=True)
    shutil.copy(BENCH / "peers" / "common.js", cache)
    manifest, stamp = (directory / "package.json").read_text(), directory / "installed.json"
    if not stamp.exists() or stamp.read_text() != manifest:
        npm = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        env = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}"}
        subprocess.run(npm, cwd=directory, env=env, stdout=sys.stderr, check=True)
        stamp.write_text(manifest)
