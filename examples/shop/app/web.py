"""Takes orders, and lists the latest ones."""

import os
import socket
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from clients import redis, sql

MENU = ("tea", "coffee", "cake")


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/healthz":
            self.answer(200, "ok")
        elif self.path == "/":
            orders = sql("SELECT id, item FROM orders ORDER BY id DESC LIMIT 10")
            self.answer(200, os.environ["GREETING"], *(f"Order {n}: {item}" for n, item in orders))
        else:
            self.answer(404, "There is no such page.")

    def do_POST(self) -> None:
        item = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        if item not in MENU:
            self.answer(400, f"We have only {', '.join(MENU)}.")
            return
        number = redis("INCR", "last-order")
        redis("RPUSH", "orders", f"{number} {item}")
        self.answer(202, f"Thank you. Your receipt will be at /receipts/{number}.txt")

    def answer(self, status: int, *lines: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Served-By", socket.gethostname())
        self.end_headers()
        self.wfile.write("".join(f"{line}\n" for line in lines).encode())

    def log_request(self, code: object = "-", size: object = "-") -> None:
        """The proxy logs the requests."""


ThreadingHTTPServer(("", 8000), Shop).serve_forever()
