# A leader and a standby, for gateways that share a pool. It needs an etcd, and a Secret
# `admctl-tls` with ca.crt, tls.crt and tls.key: see docs/failover.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, services.yaml]

images:
  - name: admctl
    newName: admctl  # wherever you pushed the image
    newTag: 0.3.0

configMapGenerator:
  - name: admctl-cluster
    files: [admctl.toml]
    options:
      disableNameSuffixHash: true  # so that an edit reloads the daemons without restarting the pods
