# When nodes are short, CPU workers give way first: their lost work is the cheapest. A driver or Ray's head goes last.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: calve-driver}
value: 3000
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: calve-gpu}
value: 2000
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: calve-cpu}
value: 1000
preemptionPolicy: Never
