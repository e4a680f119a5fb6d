# Administrators manage jobs, nodes and accounts. They can read no user's files, logs or Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobkit-administrator
rules:
  - {apiGroups: [jobkit.dev], resources: [trainingjobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [adaptdl.petuum.com], resources: [adaptdljobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [jobkit.dev], resources: [accounts], verbs: [get, list, create, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [jobkit-audit], verbs: [get]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobkit-administrators
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [jobkit.dev], apiVersions: ["*"], resources: [trainingjobs], operations: [UPDATE]}
      - {apiGroups: [adaptdl.petuum.com], apiVersions: ["*"], resources: [adaptdljobs], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  matchConditions:
    - name: by-an-administrator
      expression: request.userInfo.username.matches('^system:serviceaccount:user-[^:]+:jobkit-administrator$')
  variables:
    - name: free
      expression: >-
        ['suspend', 'kill', 'rerun', 'priority', 'preempt', 'array', 'unschedulable',
        'jobkit.dev/halt', 'jobkit.dev/kill', 'jobkit.dev/rerun']
    # These are the parts of the new object and of the old.
    - name: parts
      expression: >-
        [dyn(object), dyn(oldObject)].map(it, [
        dyn(it.?spec.orValue({})), dyn(it.metadata.?labels.orValue({})), dyn(it.metadata.?annotations.orValue({}))])
  validations:
    - expression: >-
        request.operation != 'UPDATE' || [0, 1, 2].all(part, variables.parts.all(side, side[part].all(key,
        key in variables.free || variables.parts[0][part][?key] == variables.parts[1][part][?key])))
      reason: Forbidden
      message: An administrator may halt, resume, kill and reorder jobs, and close nodes. Nothing else may change.
    - expression: request.operation != 'CREATE' || request.namespace.startsWith('user-')
      reason: Forbidden
      message: An administrator may evict only users' pods.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobkit-administrators
spec:
  policyName: jobkit-administrators
  validationActions: [Deny]
{{- range $name, $grants := .Values.users }}
{{- if $grants.administrator }}
---
# Only the portal gets this account's tokens, so that all that is done with them is logged.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobkit-administrator
  namespace: user-{{ $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobkit-administrator-{{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobkit-administrator}
subjects:
  - {kind: ServiceAccount, name: jobkit-administrator, namespace: user-{{ $name }}}
{{- end }}
{{- end }}
