# The leader, as soon as its readiness probe has passed.
apiVersion: v1
kind: Service
metadata:
  name: admctl
spec:
  selector:
    admctl: cluster
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: http, port: 9464, targetPort: admctl-http}
---
# Every daemon, for callers that find the leader sooner by themselves: admctl's clients, and Envoy.
apiVersion: v1
kind: Service
metadata:
  name: admctl-members
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    admctl: cluster
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
