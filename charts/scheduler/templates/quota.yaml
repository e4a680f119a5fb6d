# The meter counts the bytes that each user keeps in etcd. The users' chart lets it read each of their namespaces.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobkit-quota
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobkit-quota
rules:
  - {apiGroups: [jobkit.dev], resources: [trainingjobs], verbs: [list, watch]}
  - {apiGroups: [adaptdl.petuum.com], resources: [adaptdljobs], verbs: [list, watch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], resourceNames: [jobkit-quota], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobkit-quota
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobkit-quota}
subjects:
  - {kind: ServiceAccount, name: jobkit-quota, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobkit-quota-publisher
  namespace: {{ .Release.Namespace }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [jobkit-quota], verbs: [update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobkit-quota-publisher
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jobkit-quota-publisher}
subjects:
  - {kind: ServiceAccount, name: jobkit-quota, namespace: {{ .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobkit-quota
  namespace: {{ .Release.Namespace }}
spec:
  # Two would overwrite each other's findings.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: jobkit-quota}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jobkit-quota}
    spec:
      serviceAccountName: jobkit-quota
      priorityClassName: system-cluster-critical
      terminationGracePeriodSeconds: 1
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: meter
          image: {{ .Values.image }}
          command: [python, -m, jobkit_platform.quota, {{ .Values.databaseMiB | int | quote }}]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
