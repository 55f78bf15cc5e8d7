# An order goes from proxy to web, waits in redis, and is stored in db by worker.
name: ${STACK:-shop}

x-app: &app
  image: python:3.13-alpine
  init: true
  working_dir: /app
  volumes:
    - ./app:/app:ro
  secrets: [db-password]
  networks: [back]

services:
  proxy:
    image: nginx:1.28-alpine
    restart: unless-stopped
    ports:
      - ${PORT:-8080}:80
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - receipts:/srv/receipts:ro
    networks: [front]
    depends_on:
      web: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1/healthz"]
      interval: 2s
      start_period: 1m

  web:
    <<: *app
    command: python web.py
    restart: unless-stopped
    environment:
      GREETING: ${GREETING:-Welcome to the shop}
    networks: [front, back]
    deploy:
      replicas: ${WEB_REPLICAS:-3}
      update_config: {monitor: 1s}
    depends_on:
      migrate: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8000/healthz"]
      interval: 2s
      start_period: 1m

  worker:
    <<: *app
    command: python worker.py
    restart: unless-stopped
    volumes:
      - ./app:/app:ro
      - receipts:/receipts
    depends_on:
      migrate: {condition: service_completed_successfully}
      redis: {condition: service_healthy}

  migrate:
    <<: *app
    command: python migrate.py
    depends_on:
      db: {condition: service_healthy}

  report:
    <<: *app
    command: python report.py
    deploy:
      replicas: 0    # Compose has no schedules, so it runs this only when asked.
    x-covey:
      schedule: {cron: "30 2 * * *"}
      timeout: 10m

  db:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD_FILE: /run/secrets/db-password
    secrets: [db-password]
    volumes:
      - orders:/var/lib/postgresql/data
    networks: [back]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      start_period: 1m

  redis:
    image: redis:7-alpine
    command: redis-server --appendonly yes --appendfsync always
    restart: unless-stopped
    volumes:
      - queue:/data
    networks: [back]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      start_period: 1m

networks:
  front:
  back:

volumes:
  orders:
  queue:
  receipts:

secrets:
  db-password:
    file: ${DB_PASSWORD_FILE:-./sample-password.txt}
