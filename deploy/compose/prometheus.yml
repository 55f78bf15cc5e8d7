global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# The `init` service writes the targets, since they carry the region's name.
scrape_configs:
  - job_name: covey-api
    honor_labels: true
    scheme: https
    tls_config: {ca_file: /etc/covey/prometheus/ca.crt}
    authorization: {type: Bearer, credentials_file: /etc/covey/prometheus/token}
    file_sd_configs:
      - files: [/etc/covey/prometheus/api.json]

  - job_name: covey-processes
    file_sd_configs:
      - files: [/etc/covey/prometheus/controllers.json]
