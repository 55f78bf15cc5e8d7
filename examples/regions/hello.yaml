# A web server in three regions, rolled out one region at a time.
apiVersion: covey/v1
kind: Service
metadata:
  name: hello
spec:
  replicas: 1
  task:
    command:
      - sh
      - -c
      - |
        echo "$GREETING from {{.Region.Name}}, $VERSION, using $DB" > "$COVEY_TASK_DIR/index.html"
        exec python3 -m http.server {{.Ports.http}} --bind {{.Node.Address}} --directory "$COVEY_TASK_DIR"
    env: {GREETING: Hello, VERSION: v1, DB: shared-db}
    ports:
      http: {}
    check: {http: /, interval: 1s}
  endpoints:
    web: {port: http}
  update:
    minHealthy: 1s
  multiregion:
    maxParallel: 1              # Leave it out to roll everywhere at once.
    onFailure: fail-remaining   # Or fail-all, or fail-local.
    bake: 2s                    # How long a region must stay healthy before the next one starts.
    regions:
      - {name: east, replicas: 2, env: {DB: east-db}}
      - {name: west}
      - {name: south}
