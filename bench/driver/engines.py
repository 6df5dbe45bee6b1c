"""How each engine starts: on 127.0.0.1, with telemetry off."""

import os
import secrets
import shutil
from collections.abc import Callable
from dataclasses import dataclass

from . import postgres
from .checks import wait_for
from .client import call
from .install import node
from .settings import BENCH, DJANGO_PORT, PORT
from .site import Site

RETOMA_SECRETS = {"RETOMA_KEY": secrets.token_hex(32), "RETOMA_TOKEN": secrets.token_hex(32)}


@dataclass(frozen=True)
class Engine:
    name: str
    start: Callable[[Site], None]
    prefix: str = ""
    peer: str | None = None  # its directory under peers/
    port: int = PORT
    send_suffix: str = ""  # after a workload's name, starts a run without awaiting it
    suffix: str = ""  # after a workload's name, in every URL
    token: str | None = None

    def url(self, workload: str) -> str:
        return f"http://127.0.0.1:{self.port}{self.prefix}/{workload}{self.suffix}"


def chromium() -> str:
    """The browser that both Retoma and Playwright drive."""
    return os.environ.get("RETOMA_BROWSER") or shutil.which("chromium-headless-shell") or shutil.which("chromium") or ""


def start_retoma(site: Site, store: str = "store", port: int = PORT) -> None:
    command = [str(site.settings.binary), "serve", str(BENCH / "flows"), "--store", store]
    site.spawn([*command, "--listen", f"127.0.0.1:{port}"], RETOMA_SECRETS | {"RETOMA_BROWSER": chromium()})


def start_retoma_on_postgres(site: Site) -> None:
    postgres.start(site)
    start_retoma(site, postgres.URL)


def start_app(site: Site, peer: str, env: dict[str, str]) -> None:
    site.spawn([node(site.settings.cache), site.settings.cache / peer / "app.js"], env)


def start_restate(site: Site) -> None:
    admin, fabric, service = PORT + 1, PORT + 2, PORT + 3
    home = site.directory / "restate"
    first_start = not home.exists()
    server = next(site.settings.cache.glob("restate/node_modules/@restatedev/restate-server-*/bin/restate-server"))
    env = {
        "RESTATE_BIND_ADDRESS": f"127.0.0.1:{fabric}",
        "RESTATE_ADVERTISED_ADDRESS": f"http://127.0.0.1:{fabric}",
        "RESTATE_ADVERTISED_HOST": "127.0.0.1",
        "RESTATE_INGRESS__BIND_ADDRESS": f"127.0.0.1:{PORT}",
        "RESTATE_ADMIN__BIND_ADDRESS": f"127.0.0.1:{admin}",
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_LOG_FILTER": "error",
        "RESTATE_DEFAULT_NUM_PARTITIONS": "1",  # on a few cores, faster than the default 24
    }
    site.spawn([server, "--no-logo", "--listen-mode", "tcp", "--base-dir", home], env)
    start_app(site, "restate", {"PORT": str(service), "RESTATE_LOGGING": "ERROR"})
    if first_start:
        site.wait_for_port(service)
        deployment = {"uri": f"http://127.0.0.1:{service}"}
        wait_for(lambda: site.alive() and call(f"http://127.0.0.1:{admin}/deployments", deployment), "the deployment")


def start_node_red(site: Site) -> None:
    home = site.settings.cache / "node-red"
    shutil.copy(home / "flows.json", site.directory)
    program = home / "node_modules" / "node-red" / "red.js"
    site.spawn([node(site.settings.cache), program, "--settings", home / "settings.js", "--userDir", site.directory])


def start_dbos(site: Site) -> None:
    postgres.start(site)
    start_app(site, "dbos", {"DATABASE_URL": postgres.URL})


def start_playwright(site: Site) -> None:
    start_app(site, "playwright", {"CHROMIUM": chromium(), "DJANGO_URL": f"http://127.0.0.1:{DJANGO_PORT}"})


RETOMA = Engine("Retoma", start_retoma, prefix="/hooks")
RETOMA_ON_POSTGRES = Engine("Retoma on PostgreSQL", start_retoma_on_postgres, prefix="/hooks")
RESTATE = Engine("Restate", start_restate, prefix="/bench", peer="restate", send_suffix="/send")
NODE_RED = Engine("Node-RED", start_node_red, peer="node-red")
DBOS = Engine("DBOS", start_dbos, peer="dbos")
PLAYWRIGHT = Engine("Playwright", start_playwright, peer="playwright")
