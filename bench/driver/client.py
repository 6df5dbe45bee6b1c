"""Single requests to local servers."""

import http.client
import json
import socket
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

from .checks import TIMEOUT


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def call(url: str, body: object = None, token: str | None = None) -> dict[str, Any]:
    """GET, or POST a JSON body. Returns the JSON reply, which is empty unless the status is 2xx."""
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc, timeout=TIMEOUT)) as connection:
        if body is None:
            connection.request("GET", parts.path)
        else:
            headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
            connection.request("POST", parts.path, json.dumps(body), headers)
        reply = connection.getresponse()
        return dict(json.load(reply)) if reply.status // 100 == 2 else {}
