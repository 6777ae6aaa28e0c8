"""Requests to a server that the writer started."""

import json
import urllib.request

from .command import SERVE_TOKEN, Json

# A proxy in the environment must not get requests for loopback.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url: str, body: Json = None, headers: dict[str, str] | None = None) -> bytes:
    """Gets `url`, or posts to it if there is a `body`."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Authorization": f"Bearer {SERVE_TOKEN}", **(headers or {})})
    with OPENER.open(request) as response:
        return bytes(response.read())
