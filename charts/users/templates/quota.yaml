# Granted one namespace at a time, so the meter cannot read the cluster's own Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobkit-quota-reader
rules:
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [list, watch]}
{{- range $name, $_ := .Values.users }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobkit-quota
  namespace: user-{{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobkit-quota-reader}
subjects:
  - {kind: ServiceAccount, name: jobkit-quota, namespace: {{ $.Release.Namespace }}}
{{- end }}
