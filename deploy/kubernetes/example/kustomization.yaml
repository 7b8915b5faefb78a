apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [gateway.yaml]
components: [../sidecar]

images:
  - name: admctl
    newName: admctl  # wherever you pushed the image
    newTag: 0.3.0

configMapGenerator:
  - name: admctl
    files: [admctl.toml]
    options:
      disableNameSuffixHash: true  # so that an edit reloads the daemon without restarting the pod
