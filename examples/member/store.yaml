# What the members share. It refuses a write whose token is lower than one it has seen for that id.
apiVersion: covey/v1
kind: Service
metadata:
  name: member-store
spec:
  task:
    command:
      - python3
      - -c
      - |
        import json, os
        from http.server import BaseHTTPRequestHandler, HTTPServer
        from urllib.parse import parse_qs, urlsplit

        records = {}

        class Store(BaseHTTPRequestHandler):
            # One request at a time, so nothing comes between a token's check and its write.
            timeout = 2

            def do_GET(self):
                self.answer(200, records)

            def do_PUT(self):
                try:
                    url = urlsplit(self.path)
                    query = parse_qs(url.query)
                    member, token = int(url.path[1:]), int(query["token"][0])
                    value = query["value"][0]
                except (KeyError, ValueError):
                    return self.answer(400, "expected PUT /ID?token=NUMBER&value=TEXT")
                if member in records and token < records[member]["token"]:
                    return self.answer(409, f"token {token} is older than {records[member]['token']}")
                records[member] = {"token": token, "value": value}
                self.answer(200, records[member])

            def answer(self, status, content):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(content, sort_keys=True).encode() + b"\n")

        HTTPServer(("{{.Node.Address}}", int(os.environ["COVEY_PORT_HTTP"])), Store).serve_forever()
    ports:
      http: {host: 7790}
    check: {http: /}
  disconnect: {policy: fence, after: 30s}
  update:
    minHealthy: 1s
