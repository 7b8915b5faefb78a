apiVersion: 1
providers:
  - name: admctl
    type: file
    options:
      path: /etc/grafana/dashboards
