apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels:
        admctl: sidecar
    spec:
      # A native sidecar: it serves before the gateway starts, and stops after the gateway has.
      initContainers:
        - name: admctl
          image: admctl
          restartPolicy: Always
          # The kubelet and Prometheus call the pod's address, so the read-only port must be open.
          args:
            - serve
            - --config=/etc/admctl/admctl.toml
            - --listen=unix:/run/admctl/admctl.sock
            - --public-socket  # to the containers that mount its volume, whoever they run as
            - --http=[::]:9464
            - --public-http
          ports:
            - {name: admctl-http, containerPort: 9464}
          # The first start compiles kernels.
          startupProbe:
            httpGet: {path: /healthz, port: admctl-http}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: admctl-http}
            periodSeconds: 10
            timeoutSeconds: 5
          # No CPU limit: a throttled daemon would hold up every new flow.
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: admctl-config, mountPath: /etc/admctl, readOnly: true}
            - {name: admctl-socket, mountPath: /run/admctl}
            - {name: admctl-state, mountPath: /var/lib/admctl}
            - {name: admctl-kernels, mountPath: /var/cache/admctl}
      # The state lasts as long as the pod, as the gateway's flows do.
      volumes:
        - {name: admctl-config, configMap: {name: admctl}}
        - {name: admctl-socket, emptyDir: {medium: Memory}}
        - {name: admctl-state, emptyDir: {}}
        - {name: admctl-kernels, emptyDir: {}}
