# A web page that is made from the database, on port 8080 of every node. See README.md.
apiVersion: covey/v1
kind: Service
metadata:
  name: visits
spec:
  replicas: 2
  task:
    image: busybox:1.36
    command: [httpd, -f, -p, "8000", -h, /covey/task]
    ports:
      http: {container: 8000, publish: 8080}
    check: {http: /, startPeriod: 2m}  # There is no page until the database has started.
    sidecars:
      writer:
        image: postgres:17
        entrypoint: [sh, -c]
        command:
          - |
            trap exit TERM INT
            cd /covey/task
            while :; do
              psql --quiet --no-align --tuples-only --set ON_ERROR_STOP=1 >new <<SQL && mv new index.html
                SET client_min_messages = warning;
                CREATE TABLE IF NOT EXISTS visits (task text PRIMARY KEY);
                INSERT INTO visits VALUES ('$COVEY_TASK') ON CONFLICT DO NOTHING;
                SELECT 'Slot $COVEY_SLOT says: ' || count(*) || ' tasks have visited db' FROM visits;
            SQL
              sleep 1
            done
        env: {PGHOST: db, PGUSER: postgres, PGCONNECT_TIMEOUT: 2}  # `db` is the other service's name.
        secrets: [{name: db-password, env: PGPASSWORD}]
  update:
    order: start-first
    minHealthy: 1s
