# Runs /project/job.yaml. The secret `calve` holds PYICEBERG_CATALOG__LAKE__URI and the rest of the catalog's settings.
apiVersion: v1
kind: ServiceAccount
metadata: {name: calve}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: calve-executors}
rules:
  - apiGroups: [""]
    resources: [pods, configmaps, services, persistentvolumeclaims]
    verbs: [create, get, list, watch, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: calve-executors}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: calve-executors}
subjects: [{kind: ServiceAccount, name: calve}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: calve}
spec:
  backoffLimit: 10 # A new attempt goes on where the last one stopped.
  podFailurePolicy:
    rules: [{action: FailJob, onExitCodes: {containerName: driver, operator: In, values: [2]}}]
  template:
    spec:
      serviceAccountName: calve
      priorityClassName: calve-driver
      restartPolicy: Never
      containers:
        - name: driver
          image: calve:gpu # Planning a model's stage needs that stage's packages.
          # Ray's driver must be on a node of the cluster, so this pod joins it, and offers it nothing.
          args:
            - sh
            - -c
            - ray start --address=calve-head-svc:6379 --num-cpus=0 && exec calve run /project/job.yaml --catalog lake
          env:
            - {name: SPARK_LOCAL_HOSTNAME, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            # Executors start where the Role holds, and end with this pod, which owns them.
            - name: PYSPARK_SUBMIT_ARGS
              value: >-
                --conf spark.kubernetes.namespace=$(POD_NAMESPACE)
                --conf spark.kubernetes.driver.pod.name=$(POD_NAME)
                pyspark-shell
          envFrom: [{secretRef: {name: calve}}]
          volumeMounts: [{name: project, mountPath: /project}]
          resources: {requests: {cpu: "2", memory: 8Gi}, limits: {memory: 8Gi}}
      volumes: [{name: project, persistentVolumeClaim: {claimName: calve-project}}]
