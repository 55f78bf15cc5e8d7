# An app that writes a note every 2 seconds, and the migration that makes its table. See README.md.
apiVersion: covey/v1
kind: Service
metadata:
  name: notes
spec:
  replicas: 2
  dependsOn: {db: ready}
  task:
    image: postgres:17  # It stands in for your app's image, and is used only for psql.
    entrypoint: []
    command:
      - sh
      - -c
      - |
        trap exit TERM INT
        while psql --command "INSERT INTO notes (text) VALUES ('from release $RELEASE')"; do
          touch /covey/task/working
          sleep 2 & wait
        done
        exit 1
    env: {RELEASE: "1", PGHOST: db, PGUSER: postgres, PGCONNECT_TIMEOUT: 3}
    secrets: [{name: db-password, env: PGPASSWORD}]
    check: {command: [test, -e, /covey/task/working]}
  update:
    minHealthy: 1s
    before:  # It runs once for each release, before any task of that release.
      timeout: 1m
      command:
        - psql
        - --command
        - |
          CREATE TABLE IF NOT EXISTS notes (text text, at timestamptz DEFAULT now());
          CREATE TABLE IF NOT EXISTS migrations (at timestamptz DEFAULT now());
          INSERT INTO migrations DEFAULT VALUES;
