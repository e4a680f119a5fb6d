# Each node's agent writes its report here. Apart from jobkit-system, its right to make ConfigMaps can do no harm.
apiVersion: v1
kind: Namespace
metadata:
  name: jobkit-nodes
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobkit-report-reader
  namespace: jobkit-nodes
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobkit-report-reader
  namespace: jobkit-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jobkit-report-reader}
subjects:
  - {kind: ServiceAccount, name: jobkit-scheduler, namespace: {{ .Release.Namespace }}}
---
{{- $installed := lookup "v1" "Secret" .Release.Namespace "jobkit-metrics" | dig "data" "token" "" }}
# Prometheus shows this token for the metrics that name users' jobs.
apiVersion: v1
kind: Secret
metadata:
  name: jobkit-metrics
  namespace: {{ .Release.Namespace }}
data:
  token: {{ $installed | default (randAlphaNum 40 | b64enc) }}
