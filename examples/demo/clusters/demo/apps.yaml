apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: apps
  namespace: flux-system
spec:
  interval: 10m
  sourceRef:
    kind: GitRepository
    name: flux-system
  path: ./apps/demo
  prune: true
  wait: true
  dependsOn:
    - name: database
  postBuild:
    substituteFrom:
      - kind: ConfigMap
        name: cluster-settings
