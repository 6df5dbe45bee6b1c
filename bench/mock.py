"""The upstream that flows call: one thread, keep-alive, and a count of each run's calls.

/flaky/ID  503, 503, then 200    /write/ID  200, to a POST    /form          the browser's page
/down/ID   always 503            /slow/ID   200 after 50 ms   /stats /reset  the counts
/register  keeps a callback URL  /callbacks those URLs        /progress      how many, and the last call's time
"""

import json
import re
import select
import socket
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path


def reply(status: bytes, body: bytes, kind: bytes = b"application/json") -> bytes:
    return b"HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s" % (status, kind, len(body), body)


UNAVAILABLE = reply(b"503 Service Unavailable", b'{"error":"unavailable"}')
NOT_FOUND = reply(b"404 Not Found", b"{}")
FORM = reply(b"200 OK", Path(__file__).with_name("form.html").read_bytes(), b"text/html")
COUNTED = {(b"GET", b"flaky"), (b"GET", b"down"), (b"POST", b"write"), (b"POST", b"slow")}
CONTENT_LENGTH = re.compile(rb"\ncontent-length: *(\d+)", re.IGNORECASE)
SLOW_SECONDS = 0.05

calls: dict[bytes, int] = {}
callbacks: list[str] = []
progress = {"last_call_at": 0.0}
delayed: deque[tuple[float, socket.socket, bytes]] = deque()


def answer(method: bytes, path: bytes, body: bytes) -> bytes:
    route, _, run = path[1:].partition(b"/")
    if (method, route) in COUNTED:
        attempt = calls[run] = calls.get(run, 0) + 1
        progress["last_call_at"] = time.monotonic()
        if route == b"down" or (route == b"flaky" and attempt < 3):
            return UNAVAILABLE
        return reply(b"200 OK", b'{"id":"%s","attempt":%d}' % (run, attempt))
    if route == b"register":
        callbacks.append(json.loads(body)["url"])
        return reply(b"200 OK", b"{}")
    if route == b"callbacks":
        return reply(b"200 OK", json.dumps({"urls": callbacks}).encode())
    if route == b"progress":
        return reply(b"200 OK", json.dumps(progress | {"runs": len(calls), "callbacks": len(callbacks)}).encode())
    if route == b"reset":
        calls.clear()
        callbacks.clear()
    if route in (b"stats", b"reset"):
        stats = {"runs": len(calls), "calls_each": sorted(set(calls.values()))}
        return reply(b"200 OK", json.dumps(stats).encode())
    return FORM if route == b"form" else NOT_FOUND


def answer_all(client: socket.socket, data: bytes) -> bytes:
    """Answer each whole request in the data, and return what is left over."""
    while (end := data.find(b"\r\n\r\n")) >= 0:
        method, path, _ = data.split(b" ", 2)
        length = CONTENT_LENGTH.search(data, 0, end) if method == b"POST" else None
        start = end + 4
        end = start + (int(length[1]) if length else 0)
        if len(data) < end:
            break
        if path.startswith(b"/slow/"):
            delayed.append((time.monotonic() + SLOW_SECONDS, client, answer(method, path, data[start:end])))
        else:
            client.sendall(answer(method, path, data[start:end]))
        data = data[end:]
    return data


def send_delayed() -> float | None:
    """Send the replies that are due, and return the seconds until the next one."""
    while delayed:
        if (wait := delayed[0][0] - time.monotonic()) > 0:
            return wait
        _, client, data = delayed.popleft()
        with suppress(OSError):
            client.sendall(data)
    return None


def serve(port: int) -> None:
    listener = socket.create_server(("127.0.0.1", port), backlog=4096)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    poll = select.epoll()
    poll.register(listener, select.EPOLLIN)
    clients: dict[int, socket.socket] = {}
    partial: dict[int, bytes] = {}
    while True:
        for fd, _ in poll.poll(send_delayed()):
            client = clients.get(fd)
            if client is None:
                client = listener.accept()[0]
                clients[client.fileno()] = client
                poll.register(client, select.EPOLLIN)
                continue
            try:
                if data := client.recv(8192):
                    partial[fd] = answer_all(client, partial.get(fd, b"") + data)
                    continue
            except (OSError, ValueError):
                pass
            partial.pop(fd, None)
            clients.pop(fd).close()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
