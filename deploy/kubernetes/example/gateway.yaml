# The simulator plays the gateway. Yours needs only the label and the socket's mount.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
  labels:
    admctl: sidecar
spec:
  selector:
    matchLabels:
      app: gateway
  template:
    metadata:
      labels:
        app: gateway
      annotations:  # these name one port; if your gateway has its own, see ../pod-monitor.yaml
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      containers:
        - name: gateway
          image: admctl
          command: [admsim, run, /etc/admctl/admctl.toml]
          args: ["--target=unix:/run/admctl/admctl.sock", --arrivals=1000000]
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: admctl-socket, mountPath: /run/admctl}
            - {name: admctl-config, mountPath: /etc/admctl, readOnly: true}
