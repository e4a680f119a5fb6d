# This program makes users, so it has wide rights. It listens on no port.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobkit-accounts
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobkit-accounts
rules:
  - {apiGroups: [jobkit.dev], resources: [accounts], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [jobkit.dev], resources: [accounts/status], verbs: [patch]}
  - {apiGroups: [jobkit.dev], resources: [trainingjobs], verbs: [list, patch]}
  - {apiGroups: [adaptdl.petuum.com], resources: [adaptdljobs], verbs: [list, patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [jobkit-roster], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get, list, create, delete]}
  - apiGroups: [""]
    resources: [serviceaccounts, secrets, services]
    resourceNames: [jobkit-user, jobkit-administrator, jobkit-registry, jobkit-files]
    verbs: [create, patch, delete]
  - {apiGroups: [apps], resources: [deployments], resourceNames: [jobkit-files], verbs: [create, patch, delete]}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [jobkit-user, jobkit-files]
    verbs: [create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, clusterrolebindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [jobkit-user, jobkit-administrator, jobkit-pull-secret-reader, jobkit-quota-reader]
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobkit-accounts
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobkit-accounts}
subjects:
  - {kind: ServiceAccount, name: jobkit-accounts, namespace: {{ .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobkit-accounts
  namespace: {{ .Release.Namespace }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: jobkit-accounts}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jobkit-accounts}
    spec:
      serviceAccountName: jobkit-accounts
      enableServiceLinks: false
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: accounts
          image: {{ .Values.image }}
          command: [python, -m, jobkit_platform.accounts, /opt/jobkit/charts/users, /passwords, /record]
          resources:
            requests: {cpu: 5m, memory: 64Mi}
          # Root, to write a registry password that the registry's group can read.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: passwords, mountPath: /passwords}
            - {name: record, mountPath: /record}
      volumes:
        - {name: passwords, hostPath: {path: {{ .Values.passwordsDir | quote }}, type: Directory}}
        - {name: record, hostPath: {path: {{ .Values.recordDir | quote }}, type: Directory}}
