"""The health check: ready.py PORT [CA_FILE]. It runs often, so it imports next to nothing."""

import socket
import sys

port, *authority = sys.argv[1:]
try:
    connection = socket.create_connection(("127.0.0.1", int(port)))
    if authority:
        import ssl

        context = ssl.create_default_context(cafile=authority[0])
        connection = context.wrap_socket(connection, server_hostname="127.0.0.1")
    connection.sendall(b"GET /readyz HTTP/1.0\r\n\r\n")
    head, _, body = connection.makefile(errors="replace").read().partition("\n\n")
except OSError as error:
    sys.exit(f"port {port}: {error}")
if head.split()[1:2] != ["200"]:
    sys.exit(body or "no answer")
