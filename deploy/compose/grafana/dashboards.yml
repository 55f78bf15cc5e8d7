apiVersion: 1
providers:
  - name: Covey
    type: file
    options: {path: /etc/grafana/dashboards}
