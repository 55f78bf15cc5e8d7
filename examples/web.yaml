# Three web servers, each on a free port of its node. Run it with: covey apply -f examples/web.yaml
apiVersion: covey/v1
kind: Service
metadata:
  name: web
spec:
  replicas: 3
  task:
    command:
      - sh
      - -c
      - |
        echo "Hello from slot $COVEY_SLOT on $COVEY_NODE" > "$COVEY_TASK_DIR/index.html"
        exec python3 -m http.server {{.Ports.http}} --bind {{.Node.Address}} --directory "$COVEY_TASK_DIR"
    ports:
      http: {}
    resources: {cpu: 0.1, memory: 64Mi}
    check: {http: /, port: http}
  update:
    minHealthy: 1s
