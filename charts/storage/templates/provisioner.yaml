apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobkit-provisioner
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobkit-provisioner
rules:
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [list, watch, create, delete]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobkit-provisioner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobkit-provisioner}
subjects:
  - {kind: ServiceAccount, name: jobkit-provisioner, namespace: {{ .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobkit-provisioner
  namespace: {{ .Release.Namespace }}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: jobkit-provisioner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jobkit-provisioner}
    spec:
      serviceAccountName: jobkit-provisioner
      priorityClassName: system-cluster-critical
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
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: provisioner
          image: {{ .Values.image }}
          command: [python, -m, jobkit_platform.provisioner, {{ .Values.folder | quote }}, {{ .Values.onDelete }}]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          # Root, to archive or delete files of any owner.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE, FOWNER]}
          volumeMounts:
            - {name: volumes, mountPath: {{ .Values.folder | quote }}}
      volumes:
        - name: volumes
          hostPath: {path: {{ .Values.folder | quote }}, type: Directory}
