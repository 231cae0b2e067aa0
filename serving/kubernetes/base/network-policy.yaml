# gRPC for pods labelled as clients, metrics for the monitoring namespace, and nothing outward.
# The node's own probes are not subject to this, so HTTP needs no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metalith
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: metalith}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {metalith-client: "true"}
      ports:
        - {port: 8001, protocol: TCP}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - {port: 8002, protocol: TCP}
