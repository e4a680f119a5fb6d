apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobkit-adaptdl
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobkit-adaptdl
rules:
  - {apiGroups: [adaptdl.petuum.com], resources: [adaptdljobs], verbs: [get, list, watch]}
  - {apiGroups: [adaptdl.petuum.com], resources: [adaptdljobs/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  # The webhook checks a template by making it in a dry run.
  - {apiGroups: [""], resources: [podtemplates, persistentvolumeclaims], verbs: [create]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobkit-adaptdl
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobkit-adaptdl}
subjects:
  - {kind: ServiceAccount, name: jobkit-adaptdl, namespace: {{ .Release.Namespace }}}
