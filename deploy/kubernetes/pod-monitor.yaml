# For the Prometheus Operator, which ignores the sidecar's prometheus.io annotations.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: admctl
spec:
  selector:
    matchLabels:
      admctl: sidecar
  podMetricsEndpoints:
    - port: admctl-http
      relabelings:
        - {targetLabel: job, replacement: admctl}
