"""Prints the webhooks that arrive at http://127.0.0.1:9000."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Printer(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        print(f"{self.path} got {body!r} for {self.headers['Tickwheel-Scheduled-For']}")
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        """The line above is enough."""


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 9000), Printer).serve_forever()
