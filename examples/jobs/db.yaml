# PostgreSQL. `notes` may reach it, and so may that service's hook and one-off commands.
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
      allowFrom: [notes, tidy]
  update:
    minHealthy: 1s
