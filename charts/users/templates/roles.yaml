# Users make jobs, never pods: a pod would skip the queue.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobkit-user
rules:
  - {apiGroups: [jobkit.dev], resources: [trainingjobs], verbs: [get, list, watch, create, update, patch, delete]}
  - apiGroups: [adaptdl.petuum.com]
    resources: [adaptdljobs]
    verbs: [get, list, watch, create, update, patch, delete]
  - {apiGroups: [""], resources: [pods, pods/log, events, services, persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [get, list, watch]}
  # Bound within a namespace, this reaches only that one.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [""], resources: [services/proxy], resourceNames: [jobkit-files], verbs: [get, create, update, delete]}
---
# Granted one namespace at a time, so the scheduler cannot read the cluster's own secrets. It reads a user's
# registry logins, and the keys of what a GPU container's envFrom names.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobkit-pull-secret-reader
rules:
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get]}
