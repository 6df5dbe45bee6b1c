#!/usr/bin/env python3
"""Runs the code blocks of the manual, and checks its links. Usage: test_docs.py BINARY [PAGE...]

The blocks of a page run in order, in one temporary directory with a store of its own.

yaml      A flow or a list of steps. It must pass `retoma check`, and succeed under `retoma test`.
console   Each `$ ` command runs in bash and must print the lines below it, in order, or else exit with 0.
          `RUN` is the newest run's id, `…` matches any text, and durations are not compared.
          A command that ends with `&` runs until the end of the page; its first line of output is awaited.
sh        Commands that need systems of the reader's. The subcommands and flags of `retoma` must exist.

A comment on the line before a block changes that:

<!-- test: {…} -->        Keys of the flow's test, such as `input`, `vars`, `given` and `expect`.
<!-- file: NAME -->       Saves the block as NAME. A first line of `# NAME.yaml` does the same.
<!-- tested in: PATH -->  The test in PATH covers the block.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIMEOUT_SECONDS = 120
BLOCK = re.compile(r"^(?:<!-- (test|file|tested in): ((?:(?!-->).)*) -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)
DURATION = re.compile(r"\b\d+(?:\.\d+)? ?(?:ms|s)\b")
DATA_LANGUAGES = {"text", "json", "csv", "xml"}


class SnippetError(Exception):
    pass


@dataclass
class Block:
    line_number: int
    directive: str | None
    argument: str
    language: str
    source: str


def parse_blocks(text: str) -> Iterator[Block]:
    for match in BLOCK.finditer(text):
        block = Block(text.count("\n", 0, match.start()) + 1, match[1], match[2] or "", match[3], match[4])
        if block.directive is None and (name := re.match(r"# ([\w./-]+\.yaml)\n", block.source)):
            block.directive, block.argument = "file", name[1]
        yield block


def compile_pattern(expected: str) -> re.Pattern[str]:
    escaped = re.escape(normalize_line(expected))
    return re.compile(re.sub(r"\bRUN\b", r"\\w+", escaped).replace("…", ".*"))


def normalize_line(line: str) -> str:
    return " ".join(DURATION.sub("0s", line).split())


@cache
def get_help(binary: Path, *subcommands: str) -> str:
    return subprocess.check_output([binary, *subcommands, "--help"], text=True)


class Page:
    def __init__(self, binary: Path, stack: ExitStack) -> None:
        self.binary, self.stack = binary, stack
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.directory = home / "work"
        self.directory.mkdir()
        (home / "retoma").symlink_to(binary)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("RETOMA_")} | {
            "PATH": f"{home}:{os.environ['PATH']}",
            "RETOMA_STORE": f"{home}/store",
            "XDG_CONFIG_HOME": f"{home}/config",
            "NO_COLOR": "1",
        }

    def run_block(self, block: Block) -> None:
        if block.directive == "tested in":
            if not (ROOT / block.argument).is_file():
                raise SnippetError(f"{block.argument} does not exist")
        elif block.directive == "file":
            self.write_file(block.argument, block.source)
            if block.argument.endswith(".yaml") and re.search(r"^steps:", block.source, re.M):
                self.run_command(f"retoma check {block.argument}")
        elif block.language == "yaml":
            self.run_flow(block.source, block.argument or '{given: {"*": ok}}')
        elif block.language == "console":
            for command, output in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block.source, re.M):
                self.run_transcript(command, [line for line in output.splitlines() if line.strip()])
        elif block.language == "sh":
            for arguments in re.findall(r"(?:^|(?<!-p) |debug/)retoma ([a-z-][^\n#|&;>]*)", block.source, re.M):
                self.check_arguments(arguments.split())
        elif block.language not in DATA_LANGUAGES:
            raise SnippetError(f"a block of `{block.language}` needs a `file` or `tested in` comment")

    def write_file(self, name: str, text: str) -> None:
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_text(text)

    def run_flow(self, source: str, test: str) -> None:
        is_step_list = re.match(r"(#.*\n)*- ", source)
        self.write_file("snippet.yaml", "steps:\n" + textwrap.indent(source, "  ") if is_step_list else source)
        self.write_file("snippet.test.yaml", "tests:\n  - {name: snippet, " + test.removeprefix("{") + "\n")
        self.run_command("retoma check snippet.yaml && retoma test snippet.test.yaml")

    def run_command(self, command: str, *, check: bool = True) -> str:
        result = subprocess.run(
            ["bash", "-c", command],
            cwd=self.directory,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        if check and result.returncode != 0:
            raise SnippetError(f"`{command}` exited with {result.returncode}:\n{result.stdout}")
        return result.stdout

    def start_command(self, command: str) -> str:
        log = self.directory.parent / "background.log"
        log.unlink(missing_ok=True)
        log.touch()
        arguments = ["bash", "-c", f"exec >{log} 2>&1; {command}"]
        process = subprocess.Popen(arguments, cwd=self.directory, env=self.env, start_new_session=True)
        self.stack.callback(process.wait)
        self.stack.callback(os.killpg, process.pid, signal.SIGKILL)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while "\n" not in log.read_text() and time.monotonic() < deadline:
            time.sleep(0.02)
        return log.read_text()

    def run_transcript(self, command: str, expected_lines: list[str]) -> None:
        if re.search(r"\bRUN\b", command):
            runs = json.loads(self.run_command("retoma runs --json --limit 1"))
            command = re.sub(r"\bRUN\b", runs[0]["id"] if runs else "RUN", command)
        if command.startswith("export "):
            self.env |= dict(assignment.split("=", 1) for assignment in shlex.split(command)[1:])
            return
        if command.endswith("&"):
            output = self.start_command(command.removesuffix("&"))
        else:
            output = self.run_command(command, check=not expected_lines)
        lines = map(normalize_line, output.splitlines())
        for expected in expected_lines:
            if expected.strip() != "…" and not any(map(compile_pattern(expected).fullmatch, lines)):
                raise SnippetError(f"`{command}` did not print `{expected}`:\n{output}")

    def check_arguments(self, arguments: list[str]) -> None:
        subcommands: list[str] = []
        while "\nCommands:" in (usage := get_help(self.binary, *subcommands)) and arguments[0][0] != "-":
            if f"\n  {arguments[0]} " not in usage:
                raise SnippetError(f"`retoma {' '.join(subcommands)}` has no subcommand `{arguments[0]}`")
            subcommands.append(arguments.pop(0))
        for flag in re.findall(r"(?<![\w-])--[a-z-]+", " ".join(arguments)):
            if not re.search(flag + r"(?![\w-])", usage):
                raise SnippetError(f"`retoma {' '.join(subcommands)}` has no flag `{flag}`")


def list_anchors(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def find_broken_links(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            yield f"{page}: broken link to {link}"


def find_failed_blocks(page: Path, binary: Path) -> Iterator[str]:
    with ExitStack() as stack:
        runner = Page(binary, stack)
        for block in parse_blocks(page.read_text()):
            try:
                runner.run_block(block)
            except (SnippetError, subprocess.TimeoutExpired) as error:
                yield f"{page}:{block.line_number}: {error}"


def main() -> int:
    binary = Path(sys.argv[1]).resolve()
    pages = [Path(name) for name in sys.argv[2:]] or sorted(
        [*ROOT.glob("*.md"), *ROOT.glob("*/README.md"), *ROOT.glob("docs/**/*.md")]
    )
    failures = [failure for page in pages for failure in (*find_broken_links(page), *find_failed_blocks(page, binary))]
    block_count = sum(len(list(parse_blocks(page.read_text()))) for page in pages)
    print(*failures, f"{len(pages)} pages, {block_count} blocks, {len(failures)} failures", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
