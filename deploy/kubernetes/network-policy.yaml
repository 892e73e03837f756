# Only rmtdist's own pods may connect to them. Outgoing traffic is left open, for object storage.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rmtdist
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: rmtdist}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: rmtdist}
