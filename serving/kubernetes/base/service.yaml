# Headless: one gRPC connection sticks to one pod, so the client is given every pod's address.
apiVersion: v1
kind: Service
metadata:
  name: metalith
  labels: {app.kubernetes.io/name: metalith}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: metalith}
  ports:
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: grpc}
    - {name: metrics, port: 8002, targetPort: metrics}
