# Values that this cluster substitutes into its manifests. Try changing one.
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-settings
  namespace: flux-system
data:
  DOMAIN: shop.example.com
