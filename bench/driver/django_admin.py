"""Starts Django's admin, and checks the orders that a job enters there."""

import secrets
import sqlite3
import subprocess
import sys
from contextlib import closing

from .checks import expect
from .client import call
from .settings import BENCH, DJANGO_PORT
from .site import Site

PYTHON = BENCH.parent / "target" / "django" / "bin" / "python"
PROJECT = BENCH.parent / "crates" / "testkit" / "django"
DATABASE = "django.db"
PASSWORD = secrets.token_hex(8)


def start_server(site: Site, delay_seconds: float = 0) -> None:
    subprocess.run([BENCH.parent / "scripts" / "install-django"], stdout=sys.stderr, check=True)
    options = [f"--port={DJANGO_PORT}", f"--delay={delay_seconds}"]
    site.spawn([PYTHON, "-B", "-m", "shop", DATABASE, PASSWORD, *options], {"PYTHONPATH": str(PROJECT)})
    site.wait_for_port(DJANGO_PORT)


def get_version() -> str:
    return subprocess.check_output([PYTHON, "-m", "django", "--version"], text=True).strip()


def enter_orders(site: Site, url: str, row_count: int, worker_count: int = 1) -> list[float]:
    """Run the job at `url`, check its reply and Django's database, and return the time at which each row was saved."""
    run = secrets.token_hex(4)
    reply = call(url, {"id": run, "rounds": row_count, "password": PASSWORD})
    expected = [(f"{run}-{index}", f"Product {index}", index + 1, "air") for index in range(row_count)]
    expect(reply.get("confirmations") == [row[0] for row in expected], f"wrong confirmations: {reply!s:.200}")
    columns = "number, product, quantity, shipping, session_key, saved_at"
    with closing(sqlite3.connect(site.directory / DATABASE)) as database:
        query = f"select {columns} from shop_order where number like ? order by quantity"
        rows = database.execute(query, [f"{run}-%"]).fetchall()
    expect([row[:4] for row in rows] == expected, f"wrong orders in Django's database: {rows!s:.200}")
    login_count, expected_count = len({row[4] for row in rows}), min(worker_count, row_count)
    expect(login_count == expected_count, f"the orders came from {login_count} logins, not {expected_count}")
    return sorted(row[5] for row in rows)
