# For the Prometheus Operator. It scrapes admctl's port, whatever the pod's annotations say.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: admctl
spec:
  selector:
    matchExpressions:
      - {key: admctl, operator: In, values: [sidecar, cluster]}
  podMetricsEndpoints:
    - port: admctl-http
      relabelings:
        - {targetLabel: job, replacement: admctl}
