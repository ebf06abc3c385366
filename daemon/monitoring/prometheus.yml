# To merge into prometheus.yml. On each node, set http.listen and http.token_file in affinityd.toml.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: affinityd
    scrape_interval: 30s
    authorization:
      credentials_file: /etc/prometheus/affinityd.token
    static_configs:
      - targets: ['node001:9876', 'node002:9876']
