# A nightly job, with the image, environment and secrets of `notes`.
apiVersion: covey/v1
kind: Job
metadata:
  name: tidy
spec:
  from: notes
  task:
    command: [psql, --command, "DELETE FROM notes WHERE at < now() - interval '1 day'"]
  schedule: {cron: "30 2 * * *", timeZone: Europe/Berlin}
  timeout: 10m
