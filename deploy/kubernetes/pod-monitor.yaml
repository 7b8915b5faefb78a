# For the Prometheus Operator. It scrapes the sidecar's port, whatever the pod's annotations say.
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
