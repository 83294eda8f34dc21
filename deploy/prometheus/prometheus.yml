# Scrapes a dashboard on the same host, which was started in this directory by
#   muster dashboard --port 7080 --metrics-token-file scrape.token
# Prometheus's user must be able to read that file.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: muster
    scrape_interval: 15s
    authorization:
      credentials_file: scrape.token
    static_configs:
      - targets: ["127.0.0.1:7080"]
