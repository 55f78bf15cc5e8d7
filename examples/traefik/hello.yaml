# Four web servers behind Traefik, which can be updated and moved without failing a request.
apiVersion: covey/v1
kind: Service
metadata:
  name: hello
spec:
  replicas: 4
  task:
    command:
      - python3
      - -c
      - |
        import os
        from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

        GREETING = "{VERSION} from slot {COVEY_SLOT} on {COVEY_NODE}\n".format(**os.environ)

        class Hello(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.send_header("Content-Length", str(len(GREETING.encode())))
                self.end_headers()
                self.wfile.write(GREETING.encode())

        ThreadingHTTPServer.request_queue_size = 128
        ThreadingHTTPServer(("{{.Node.Address}}", {{.Ports.http}}), Hello).serve_forever()
    env: {VERSION: v1}
    ports:
      http: {}
    check: {http: /, interval: 1s}  # Traefik is told of a task only once it answers.
    stop: {delay: 5s}               # Ten of Traefik's polls, in which to hear that a task is leaving.
  endpoints:
    web:
      port: http
      tags:
        - traefik.enable=true
        - traefik.http.routers.hello.rule=PathPrefix(`/`)
        - traefik.http.routers.hello.entrypoints=web
  update:
    order: start-first
    parallelism: 2
    minHealthy: 2s                  # Traefik uses the new task before the old one leaves.
