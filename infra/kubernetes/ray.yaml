# For KubeRay 1.5.1 or later. Nodes carry the label calve/pool, and spot nodes the taint calve/spot.
# Only the GPU group tolerates the GPU nodes' taint, so nothing else can hold one.
# The secret `calve` must hold a RAY_AUTH_TOKEN, by which Ray's pods and the driver admit each other.
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: calve}
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions: {envFrom: [{secretRef: {name: calve}}]}
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        priorityClassName: calve-driver
        containers:
          - name: head
            image: calve:latest # Its ~/ray_bootstrap_config.yaml keeps the head from the clouds' metadata addresses.
            env: [{name: RAY_USAGE_STATS_ENABLED, value: "0"}, {name: RAY_USAGE_STATS_REPORT_URL, value: ""}]
            envFrom: [{secretRef: {name: calve}}]
            resources: {requests: {cpu: "2", memory: 16Gi}, limits: {memory: 16Gi}}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 50
      labels: {pool: cpu}
      rayStartParams: {}
      template:
        spec:
          priorityClassName: calve-cpu
          nodeSelector: {calve/pool: cpu}
          tolerations: [{key: calve/spot, operator: Exists, effect: NoSchedule}]
          containers:
            - name: worker
              image: calve:latest
              envFrom: [{secretRef: {name: calve}}]
              volumeMounts: [{name: project, mountPath: /project}]
              resources: {limits: {cpu: "16", memory: 48Gi}}
          volumes: [{name: project, persistentVolumeClaim: {claimName: calve-project}}]
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 16
      labels: {pool: gpu}
      rayStartParams: {}
      template:
        spec:
          priorityClassName: calve-gpu
          nodeSelector: {calve/pool: gpu}
          tolerations:
            - {key: calve/spot, operator: Exists, effect: NoSchedule}
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: calve:gpu
              envFrom: [{secretRef: {name: calve}}]
              volumeMounts: [{name: project, mountPath: /project}]
              resources: {limits: {cpu: "8", memory: 64Gi, nvidia.com/gpu: "1"}}
          volumes: [{name: project, persistentVolumeClaim: {claimName: calve-project}}]
