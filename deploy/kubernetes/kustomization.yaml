apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rmtdist
resources:
  - namespace.yaml
  - network-policy.yaml
  - scheduler.yaml
  - workers.yaml
  - nightly.yaml
images:
  - name: rmtdist
    newName: registry.example.com/rmtdist  # where you pushed the image of ../Dockerfile
    newTag: 0.2.0
configMapGenerator:
  - name: rmtdist-workflow
    files: [nightly.toml]
  # A scheduler runs whatever it is sent, and not every cluster enforces network policies, so
  # each connection must also present the certificate in the secret rmtdist-tls.
  - name: rmtdist-settings
    literals:
      - DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
      - DASK_DISTRIBUTED__COMM__TLS__CA_FILE=/etc/rmtdist/tls/tls.crt
      - DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT=/etc/rmtdist/tls/tls.crt
      - DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY=/etc/rmtdist/tls/tls.key
      - DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT=/etc/rmtdist/tls/tls.crt
      - DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY=/etc/rmtdist/tls/tls.key
      - DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT=/etc/rmtdist/tls/tls.crt
      - DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY=/etc/rmtdist/tls/tls.key
