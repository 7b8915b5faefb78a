# Adds admctl to every Deployment labelled `admctl: sidecar`. See ../example.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: sidecar.yaml
    target:
      kind: Deployment
      labelSelector: admctl=sidecar
