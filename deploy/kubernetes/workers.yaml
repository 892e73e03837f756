apiVersion: apps/v1
kind: Deployment
metadata:
  name: rmtdist-workers
spec:
  replicas: 4
  selector:
    matchLabels: {app.kubernetes.io/name: rmtdist, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rmtdist, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: rmtdist
          command: [dask, worker]
          args:  # keep the threads and the memory in step with the resources below
            - tls://rmtdist-scheduler:8786
            - --host=$(POD_IP)
            - --nthreads=2
            - --memory-limit=7GiB
            - --dashboard-address=127.0.0.1:0
            - --preload=rmtdist.runtime.tls
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: MALLOC_TRIM_THRESHOLD_  # Dask's 64 kB makes every temporary array a round of page faults
              value: "268435456"
          envFrom:
            - configMapRef: {name: rmtdist-settings}
            - secretRef: {name: rmtdist-storage, optional: true}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: tls, mountPath: /etc/rmtdist/tls, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: tls, secret: {secretName: rmtdist-tls}}
