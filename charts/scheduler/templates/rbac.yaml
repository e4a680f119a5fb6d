apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobkit-scheduler
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobkit-scheduler
rules:
  - {apiGroups: [jobkit.dev], resources: [trainingjobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [jobkit.dev], resources: [trainingjobs/status], verbs: [update]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, create, delete]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # For the retention rule.
  - {apiGroups: [""], resources: [namespaces], verbs: [list]}
  - {apiGroups: [adaptdl.petuum.com], resources: [adaptdljobs], verbs: [list]}
  - {apiGroups: [""], resources: [services/proxy], resourceNames: [jobkit-files], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobkit-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobkit-scheduler}
subjects:
  - {kind: ServiceAccount, name: jobkit-scheduler, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobkit-scheduler-leader
  namespace: {{ .Release.Namespace }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [jobkit-cells], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [jobkit-overview, jobkit-usage], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobkit-scheduler-leader
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jobkit-scheduler-leader}
subjects:
  - {kind: ServiceAccount, name: jobkit-scheduler, namespace: {{ .Release.Namespace }}}
