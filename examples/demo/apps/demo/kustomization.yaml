apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop
resources:
  - ../base
images:
  - name: registry.example.com/shop/storefront
    newTag: 1.0.0
replicas:
  - name: storefront
    count: 2
