"""Prints the token of the first request to a port of loopback, and never answers it."""

import signal
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Silent(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        print(self.headers["Idempotency-Key"], flush=True)
        signal.pause()


HTTPServer(("127.0.0.1", int(sys.argv[1])), Silent).serve_forever()
