apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: metalith
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: metalith}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 600}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: metalith
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: metalith}
