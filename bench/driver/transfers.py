"""Times a transfer to and from a private OpenSSH server, by Retoma and by the `sftp` command."""

import filecmp
import getpass
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .checks import expect, wait_for
from .settings import SSH_PORT
from .shell import Shell, Timing


@contextmanager
def run_server(directory: Path) -> Iterator[None]:
    for name in ("host_key", "user_key"):
        subprocess.check_call(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / name])
    (directory / "known_hosts").write_text(f"[127.0.0.1]:{SSH_PORT} {(directory / 'host_key.pub').read_text()}")
    (directory / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{SSH_PORT}\nHostKey {directory}/host_key\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {directory}/user_key.pub\nPasswordAuthentication no\nSubsystem sftp internal-sftp\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", directory / "sshd_config"]) as server:
        try:
            with wait_for(lambda: socket.create_connection(("127.0.0.1", SSH_PORT)), "sshd"):
                yield
        finally:
            server.terminate()


def time_transfer(direction: str, is_reference: bool, shell: Shell, mebibytes: int) -> Timing:
    """`direction` is `get` or `put`. Both programs flush the target to disk."""
    source, target, user = shell.directory / "source.bin", shell.directory / "target.bin", getpass.getuser()
    with source.open("wb") as file:
        file.writelines(os.urandom(1 << 20) for _ in range(mebibytes))
    os.sync()
    with run_server(shell.directory):
        if is_reference:
            (shell.directory / "batch").write_text(f"{direction} -f {source} {target}\n")
            options = ["-b", "batch", "-i", "user_key", "-P", str(SSH_PORT), "-oUserKnownHostsFile=known_hosts"]
            timing = shell.time_command("sftp", ["sftp", *options, f"{user}@127.0.0.1"])
        else:
            prefixes = ("sftp://server", "") if direction == "get" else ("", "sftp://server")
            paths = {"from": f"{prefixes[0]}{source}", "to": f"{prefixes[1]}{target}", "user": user}
            timing = shell.run("transfer", mebibytes << 20, paths)
    expect(filecmp.cmp(source, target, shallow=False), "the copy differs from its source")
    return timing
