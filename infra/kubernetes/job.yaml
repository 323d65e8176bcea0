# A mixed job for these manifests. It goes on the volume calve-project, beside spark-executor.yaml.
corpus: web
sources:
  - {name: crawl, path: "s3://crawl/text/"}
pools:
  cpu:
    engine: spark
    address: k8s://https://kubernetes.default.svc
    workers: 400
    settings:
      spark.kubernetes.container.image: calve:latest
      spark.kubernetes.executor.podTemplateFile: /project/spark-executor.yaml
      spark.executor.instances: 50
      spark.executor.cores: 8
      spark.executor.memory: 8g
      spark.executor.memoryOverhead: 16g # The work is in Python, outside Java's heap.
      spark.sql.shuffle.partitions: 4000
  gpu:
    engine: ray
    address: auto
    labels: {pool: gpu}
    workers: 16
    wait: 1800
stages:
  - use: language
  - use: english
  - use: near_dedup
  - use: fineweb_edu
    resources: {gpus: 1, cpus: 4}
  - use: educational
