"""The cases of `bench/run commands`. Each makes its input, times one command, and checks the result."""

import csv
import json
import sqlite3
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from . import upstream
from .checks import expect
from .shell import Shell, Timing
from .transfers import time_transfer

Case = Callable[[Shell, int], Timing]
FAILED, PARTIAL = 1, 4  # exit codes


def customers(count: int) -> Iterator[dict[str, object]]:
    for n in range(count):
        yield {"id": n, "name": f"Customer {n}", "tax_id": f"TX{n:09}", "amount": n % 1000 + 0.25}


def write_customers(shell: Shell, count: int) -> None:
    with (shell.directory / "customers.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["id", "name", "tax_id", "amount"])
        writer.writeheader()
        writer.writerows(customers(count))


def new_store(shell: Shell, _: int) -> Timing:
    return shell.run("one-step", {"n": 2}, {"n": 1})


def warm_store(shell: Shell, size: int) -> Timing:
    new_store(shell, size)
    return new_store(shell, size)


def batch(shell: Shell, rows: int) -> Timing:
    write_customers(shell, rows)
    return shell.run("batch", {"total": rows, "failed": 0})


def show(shell: Shell, rows: int) -> Timing:
    run = batch(shell, rows).json()["id"]
    timing = shell.retoma("show", run)
    with timing.stdout.open() as file:
        expect(sum(1 for _ in file) >= rows, "the history has fewer lines than the batch has rows")
    return timing


def resume(shell: Shell, rows: int) -> Timing:
    write_customers(shell, rows)
    run = shell.run("resume", None, exit_code=FAILED).json()["id"]
    timing = shell.retoma("resume", run, "--skip", "--json")
    expect(timing.json()["output"] == {"total": rows}, "the resumed run has the wrong output")
    return timing


def message(shell: Shell, size: int) -> Timing:
    rows = list(customers(size // 80))  # a row is about 80 bytes of JSON
    return shell.run("message", {"rows": [row | {"seen": 5} for row in rows]}, {"rows": rows})


def count_rows(path: Path) -> int:
    if path.suffix == ".csv":
        return path.read_bytes().count(b"\n")
    with zipfile.ZipFile(path) as workbook:
        return workbook.read("xl/worksheets/sheet1.xml").count(b"</row>")


def write_table(kind: str, shell: Shell, rows: int) -> Timing:
    path = shell.directory / f"table.{kind}"
    timing = shell.run("write", {"success": True}, {"path": path.name, "rows": list(customers(rows))})
    expect(count_rows(path) == rows + 1, "the file has the wrong number of rows")
    return timing


def read_table(kind: str, shell: Shell, rows: int) -> Timing:
    write_table(kind, shell, rows)
    return shell.run("read", {"rows": rows, "last": f"Customer {rows - 1}"}, {"path": f"table.{kind}"})


def capture(shell: Shell, failures: int) -> Timing:
    items = [f"item-{n}" for n in range(failures)]
    return shell.run("capture", {"failures": items}, {"items": items}, PARTIAL)


def sensitive(shell: Shell, rows: int) -> Timing:
    write_customers(shell, rows)
    timing = shell.run("sensitive", {"total": rows, "failed": 0})
    expect("TX0" not in timing.stdout.read_text(), "a sensitive value was shown")
    return timing


def evidence(shell: Shell, records: int) -> Timing:
    run = shell.run("evidence", {"failed": records}, {"items": list(range(records))}, PARTIAL).json()["id"]
    timing = shell.retoma("evidence", run, "--out", "pdfs")
    found = sum(path.read_bytes().startswith(b"%PDF") for path in (shell.directory / "pdfs").iterdir())
    expect(found == records, f"there are {found} PDFs")
    return timing


def refused(shell: Shell, rows: int) -> Timing:
    write_customers(shell, rows)
    return shell.run("refused", {"failed": rows}, exit_code=PARTIAL)


def list_items(shell: Shell, rows: int) -> Timing:
    timing = shell.retoma("items", refused(shell, rows).json()["id"], "--json")
    expect(len(json.loads(timing.stdout.read_bytes())) == rows, "the list lacks items")
    return timing


def export_items(shell: Shell, rows: int) -> Timing:
    timing = shell.retoma("items", refused(shell, rows).json()["id"], "--out", "items.xlsx")
    expect(count_rows(shell.directory / "items.xlsx") == rows + 1, "the export lacks items")
    return timing


def retry_items(shell: Shell, rows: int) -> Timing:
    timing = shell.retoma("resume", refused(shell, rows).json()["id"], "--var", "accepts:=true", "--json")
    expect(timing.json()["items"]["succeeded"] == rows, "some items did not succeed")
    return timing


def write_long_flow(shell: Shell, steps: int) -> None:
    kinds = [
        'set: {{ v{n}: "{{{{ input.n + {n} }}}}" }}',
        'script: "return {{ n: input.n + {n} }};"',
        'http: "https://erp.example.com/orders/{n}"',
        'log: "Step {n} has {{{{ message.status }}}}"',
    ]
    lines = [f"  - id: step{n}\n    {kinds[n % len(kinds)].format(n=n)}\n" for n in range(steps)]
    (shell.directory / "long.yaml").write_text("steps:\n" + "".join(lines))


def check(shell: Shell, steps: int) -> Timing:
    write_long_flow(shell, steps)
    return shell.retoma("check", "long.yaml")


def rehearse(shell: Shell, steps: int) -> Timing:
    write_long_flow(shell, steps)
    return shell.retoma("rehearse", "long.yaml", "--input", '{"n": 1}')


def concurrency(shell: Shell, posts: int) -> Timing:
    upstream.reset()
    timing = shell.run("concurrency", {"total": posts, "failed": 0}, {"items": list(range(posts))})
    upstream.expect_calls(posts, 1)
    return timing


def sql(shell: Shell, rows: int) -> Timing:
    with closing(sqlite3.connect(shell.directory / "customers.db")) as database, database:
        database.execute("create table customers (id integer primary key, name text, tax_id text, amount real)")
        database.executemany("insert into customers values (:id, :name, :tax_id, :amount)", customers(rows))
    return shell.run("sql", {"total": rows, "failed": 0})


def time_fixed_width(shell: Shell, rows: int) -> Timing:
    with (shell.directory / "customers.txt").open("w", encoding="latin-1", newline="\r\n") as file:
        file.writelines(f"{n:09}{f'João {n}':40}TX{n:09}{n:015}{'':165}\n" for n in range(rows))
    return shell.run("fixed", {"total": rows, "failed": 0})


# The name, the case, what its size counts, and its sizes.
CASES: list[tuple[str, Case, str, list[int]]] = [
    ("new-store", new_store, "step", [1]),
    ("warm-store", warm_store, "step", [1]),
    ("batch", batch, "rows", [10_000, 100_000, 1_000_000]),
    ("message", message, "bytes", [1_000_000, 10_000_000]),
    ("csv-write", partial(write_table, "csv"), "rows", [100_000]),
    ("csv-read", partial(read_table, "csv"), "rows", [100_000]),
    ("xlsx-write", partial(write_table, "xlsx"), "rows", [100_000]),
    ("xlsx-read", partial(read_table, "xlsx"), "rows", [100_000]),
    ("capture", capture, "failures", [1_000, 10_000]),
    ("refused", refused, "failures", [100_000]),
    ("items", list_items, "items", [100_000]),
    ("export", export_items, "items", [100_000]),
    ("retry", retry_items, "items", [100_000]),
    ("sensitive", sensitive, "rows", [10_000, 100_000]),
    ("evidence", evidence, "PDFs", [1_000]),
    ("show", show, "rows", [1_000_000]),
    ("resume", resume, "rows", [1_000_000]),
    ("rehearse", rehearse, "steps", [50]),
    ("check", check, "steps", [2_000]),
    ("concurrency", concurrency, "POSTs", [1_000]),
    ("sql", sql, "rows", [10_000, 100_000]),
    ("fixed", time_fixed_width, "rows", [10_000, 1_000_000]),
    ("sftp-get", partial(time_transfer, "get", False), "MiB", [1024]),
    ("openssh-get", partial(time_transfer, "get", True), "MiB", [1024]),
    ("sftp-put", partial(time_transfer, "put", False), "MiB", [1024]),
    ("openssh-put", partial(time_transfer, "put", True), "MiB", [1024]),
]
