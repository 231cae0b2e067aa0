# Triton on CPUs, reachable only from labelled pods: kubectl apply -k serving/kubernetes/base
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, scaling.yaml, network-policy.yaml]
images:
  - name: metalith-triton
    newName: metalith-triton # the name under which you pushed the image
    newTag: 0.1.0
