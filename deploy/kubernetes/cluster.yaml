# A scheduler and up to 20 workers, for the Dask operator. Set your image once, below.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: windfirm
  labels: {app.kubernetes.io/name: windfirm}
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &pod-security
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes: &volumes
        - name: tls
          secret: {secretName: windfirm-tls, defaultMode: 0440}
        - name: scratch
          emptyDir: {sizeLimit: 20Gi}
      containers:
        - name: scheduler
          image: &image windfirm:0.2.0
          args: [dask, scheduler, --protocol, tls, --port, "8786", --no-dashboard]
          envFrom: &settings
            - configMapRef: {name: windfirm-dask}
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "1", memory: 4Gi}
          securityContext: &container-security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: scratch, mountPath: /tmp}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: windfirm
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
  worker:
    replicas: 2
    spec:
      automountServiceAccountToken: false
      securityContext: *pod-security
      volumes: *volumes
      containers:
        - name: worker
          image: *image
          # Keep the threads and the memory limit in step with the resources.
          args:
            [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "4", --memory-limit, 15GiB,
             --no-dashboard, --dashboard-address, "127.0.0.1:0"]
          env:
            # The operator's own value is a tcp:// address.
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://windfirm-scheduler:8786"}
          envFrom: *settings
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {cpu: "4", memory: 16Gi}
          securityContext: *container-security
          volumeMounts: *mounts
---
apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: windfirm
spec:
  cluster: windfirm
  minimum: 2
  maximum: 20
