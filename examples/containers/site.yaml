# A web server in a container, and a sidecar that keeps its page fresh. See README.md.
apiVersion: covey/v1
kind: Service
metadata:
  name: site
spec:
  replicas: 2
  task:
    image: busybox:1.36
    command: [httpd, -f, -v, -p, "{{.Ports.http}}", -h, /covey/task]
    ports:
      http: {container: 8080}
    limits: {memory: 32Mi}
    check: {http: /}
    sidecars:
      writer:
        image: busybox:1.36
        command:
          - sh
          - -c
          - |
            echo start >> /data/starts
            echo "writing the page, with a token of ${#TOKEN} characters"
            while :; do
              echo "$(cat /etc/greeting) from slot $COVEY_SLOT, start $(wc -l < /data/starts)" > /covey/task/new
              mv /covey/task/new /covey/task/index.html
              sleep 5
            done
        configs: [{name: greeting, file: /etc/greeting}]
        secrets: [{name: token, env: TOKEN}]
        volumes: [{name: data, path: /data}]
  endpoints:
    site: {port: http}
  update:
    minHealthy: 1s
