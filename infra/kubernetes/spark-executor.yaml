# The template of Spark's executors, which job.yaml names. Spark fills in the image, the cores and the memory.
apiVersion: v1
kind: Pod
metadata: {name: executor}
spec:
  priorityClassName: calve-cpu
  nodeSelector: {calve/pool: cpu}
  tolerations: [{key: calve/spot, operator: Exists, effect: NoSchedule}]
  containers:
    - name: executor
      envFrom: [{secretRef: {name: calve}}]
      volumeMounts: [{name: project, mountPath: /project}]
  volumes: [{name: project, persistentVolumeClaim: {claimName: calve-project}}]
