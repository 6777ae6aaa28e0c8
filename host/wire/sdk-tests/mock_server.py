"""A provider's server on a loopback port, which gives prepared replies and keeps the requests."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Small and odd, so that the pieces end inside events and inside characters.
PIECE_BYTES = 37


@dataclass
class Request:
    path: str
    headers: dict
    body: dict


class MockServer(ThreadingHTTPServer):
    def __init__(self, provider):
        super().__init__(("127.0.0.1", 0), Handler)
        self.provider = provider
        self.base_url = f"http://127.0.0.1:{self.server_port}{provider.base_path}"
        # Each is a `Reply`, or the text of a stream to send as it is.
        self.replies = []
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Request(self.path, headers, body))
        if not self.server.replies:
            self.send(400, "application/json", '{"error": {"message": "The mock has no reply left."}}')
            return

        provider = self.server.provider
        reply = self.server.replies.pop(0)
        if body.get("stream") or ":streamGenerateContent" in self.path:
            self.send(200, "text/event-stream", reply if isinstance(reply, str) else provider.stream(reply))
        else:
            self.send(200, "application/json", json.dumps(provider.whole(reply), ensure_ascii=False))

    def send(self, status, content_type, text):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        self.send_header("connection", "close")
        self.end_headers()
        data = text.encode()
        try:
            for start in range(0, len(data), PIECE_BYTES):
                piece = data[start : start + PIECE_BYTES]
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            self.wfile.write(b"0\r\n\r\n")
        except ConnectionError:
            # A client may hang up as soon as it has the last event.
            pass

    def log_message(self, *_):
        pass
