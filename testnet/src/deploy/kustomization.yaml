# Written by `sherd deploy kubernetes`. Start it with `kubectl apply --server-side -k .`
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [nodes.yaml]
configMapGenerator:
  - name: sherd-genesis
    files: [genesis.json]
secretGenerator:
@SECRETS@
