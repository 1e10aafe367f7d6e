# Only windfirm's own pods reach one another, and only the operator reaches the scheduler's API.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: windfirm
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: windfirm}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: windfirm}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
      ports:
        - port: 8787
