# PostgreSQL, which only the service `visits` may reach. Its port is on no node.
apiVersion: covey/v1
kind: Service
metadata:
  name: db
spec:
  task:
    image: postgres:17
    secrets: [{name: db-password, env: POSTGRES_PASSWORD}]
    volumes: [{name: data, path: /var/lib/postgresql/data}]
    check: {command: [pg_isready, --host, 127.0.0.1]}
    network:
      allowFrom: [visits]
  update:
    minHealthy: 1s
