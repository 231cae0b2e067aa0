# Each pod builds and checks TensorRT engines on its own GPU: kubectl apply -k serving/kubernetes/gpu
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: metalith
      spec:
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: triton
                env:
                  - {name: METALITH_BACKEND, value: tensorrt}
                resources:
                  requests: {memory: 16Gi}
                  limits: {memory: 16Gi, nvidia.com/gpu: 1}
  # CPU use says little about a GPU's load. This is Triton's own gauge, through prometheus-adapter.
  - patch: |-
      apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      metadata:
        name: metalith
      spec:
        metrics:
          - type: Pods
            pods:
              metric: {name: nv_inference_pending_request_count}
              target: {type: AverageValue, averageValue: "8"}
