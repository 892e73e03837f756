apiVersion: batch/v1
kind: CronJob
metadata:
  name: rmtdist-nightly
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3  # each try resumes the last
      activeDeadlineSeconds: 82800
      template:
        metadata:
          labels: {app.kubernetes.io/name: rmtdist, app.kubernetes.io/component: driver}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: driver
              image: rmtdist
              command: [rmtdist, run]
              args:
                - /etc/rmtdist/workflow/nightly.toml
                - --scheduler=tls://rmtdist-scheduler:8786
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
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
                - {name: workflow, mountPath: /etc/rmtdist/workflow, readOnly: true}
                - {name: results, mountPath: /var/lib/rmtdist}
          volumes:
            - {name: scratch, emptyDir: {}}
            - {name: tls, secret: {secretName: rmtdist-tls}}
            - {name: workflow, configMap: {name: rmtdist-workflow}}
            - {name: results, persistentVolumeClaim: {claimName: rmtdist-results}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: rmtdist-results
spec:
  accessModes: [ReadWriteOnce]  # only the driver writes the store
  resources:
    requests: {storage: 10Gi}
