# A chart from this same repository. Try changing a value, or a template in charts/cache.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: cache
  namespace: shop
spec:
  interval: 10m
  chart:
    spec:
      chart: ./charts/cache
      reconcileStrategy: Revision
      sourceRef:
        kind: GitRepository
        name: flux-system
        namespace: flux-system
  values:
    memory: 128mb
