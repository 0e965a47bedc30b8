"""Listens on a port of loopback. Accepts a GET and a key's version 1. Prints one header of any other request, and never
answers that request."""

import signal
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Silent(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_PUT(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Keylane-Version"] == "1":
            self.do_GET()
        else:
            self.do_POST()

    def do_POST(self) -> None:
        print(self.headers[sys.argv[2]], flush=True)
        signal.pause()


HTTPServer(("127.0.0.1", int(sys.argv[1])), Silent).serve_forever()
