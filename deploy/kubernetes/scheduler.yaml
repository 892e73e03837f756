apiVersion: apps/v1
kind: Deployment
metadata:
  name: rmtdist-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}  # two at once would split the workers
  selector:
    matchLabels: {app.kubernetes.io/name: rmtdist, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rmtdist, app.kubernetes.io/component: scheduler}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: rmtdist
          command: [dask, scheduler]
          args:
            - --protocol=tls
            - --host=$(POD_IP)
            - --port=8786
            - --dashboard-address=127.0.0.1:8787
            - --preload=rmtdist.runtime.tls
          ports:
            - {name: scheduler, containerPort: 8786}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          envFrom:
            - configMapRef: {name: rmtdist-settings}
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
---
apiVersion: v1
kind: Service
metadata:
  name: rmtdist-scheduler
spec:
  selector: {app.kubernetes.io/name: rmtdist, app.kubernetes.io/component: scheduler}
  ports:
    - {name: scheduler, port: 8786, targetPort: scheduler}
