apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobkit-gateway
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobkit-gateway
rules:
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobkit-gateway
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobkit-gateway}
subjects:
  - {kind: ServiceAccount, name: jobkit-gateway, namespace: {{ .Release.Namespace }}}
