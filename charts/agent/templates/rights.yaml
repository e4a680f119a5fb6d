apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobkit-agent
  namespace: {{ .Release.Namespace }}
---
# The scheduler's chart makes this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobkit-agent
  namespace: jobkit-nodes
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobkit-agent
  namespace: jobkit-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jobkit-agent}
subjects:
  - {kind: ServiceAccount, name: jobkit-agent, namespace: {{ .Release.Namespace }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobkit-agent
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: jobkit-nodes}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}
  matchConditions:
    - name: is-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:jobkit-agent'
  validations:
    - expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
      message: an agent reports on its own node only
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobkit-agent
spec:
  policyName: jobkit-agent
  validationActions: [Deny]
