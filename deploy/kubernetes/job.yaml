# One fit on the cluster. The data, the checkpoint and the model can also be URLs, such as s3://.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: windfirm-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: windfirm-fit
spec:
  backoffLimit: 3  # Each new attempt resumes from the checkpoint.
  template:
    metadata:
      labels: {app.kubernetes.io/name: windfirm}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: tls
          secret: {secretName: windfirm-tls, defaultMode: 0440}
        - name: scratch
          emptyDir: {}
        - name: data
          persistentVolumeClaim: {claimName: windfirm-data}
      containers:
        - name: fit
          image: windfirm:0.2.0
          args:
            [windfirm, fit, extra-trees, /data/train.csv, --target, price,
             --cluster, "tls://windfirm-scheduler:8786",
             --checkpoint, /data/checkpoint, --out, /data/model.windfirm]
          envFrom:
            - configMapRef: {name: windfirm-dask}
          resources:
            requests: {cpu: "1", memory: 16Gi}
            limits: {cpu: "2", memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            - {name: data, mountPath: /data}
