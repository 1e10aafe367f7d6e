# Dask's settings for every pod: mutual TLS with the key from make-secret.sh.
apiVersion: v1
kind: ConfigMap
metadata:
  name: windfirm-dask
data:
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /tls/tls.key
  # Lets workers reuse freed arrays' memory.
  MALLOC_MMAP_THRESHOLD_: "1048576"
  MALLOC_TRIM_THRESHOLD_: "67108864"
  # Dask's default of a second leaves workers idle at the end of a fit.
  DASK_DISTRIBUTED__SCHEDULER__WORK_STEALING_INTERVAL: 100ms
  # The operator has no key, so it scales the cluster through this HTTP API. There is no dashboard.
  DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES: '["distributed.http.health", "distributed.http.scheduler.api"]'
