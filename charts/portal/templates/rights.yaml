{{- if .Values.web }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobkit-portal
  namespace: {{ .Release.Namespace }}
---
# The portal changes jobs, files and nodes only with the token of the user who asks.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobkit-portal
rules:
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [jobkit-user, jobkit-administrator], verbs: [create]}
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [jobkit-user, jobkit-administrator], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [jobkit-roster, jobkit-gateway], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [jobkit.dev], resources: [accounts], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [jobkit.dev], resources: [trainingjobs], verbs: [list, watch]}
  - {apiGroups: [adaptdl.petuum.com], resources: [adaptdljobs], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobkit-portal
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobkit-portal}
subjects:
  - {kind: ServiceAccount, name: jobkit-portal, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobkit-portal
  namespace: jobkit-portal
rules:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobkit-portal
  namespace: jobkit-portal
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jobkit-portal}
subjects:
  - {kind: ServiceAccount, name: jobkit-portal, namespace: {{ .Release.Namespace }}}
{{- end }}
---
# It holds the sessions and the log of administrators' actions, apart from the cluster's own Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: jobkit-portal
