# RBAC cannot say "every Secret but these" or "every pod but that one".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobkit-users
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: jobkit.dev/user, operator: Exists}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/exec], operations: [CONNECT]}
  matchConditions:
    - name: by-the-user
      expression: request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':jobkit-user'
  variables:
    - name: secret
      expression: "request.resource.resource != 'secrets' ? dyn({}) : dyn(object != null ? object : oldObject)"
  validations:
    - expression: "!(variables.secret.?metadata.?name.orValue('') in ['jobkit-user', 'jobkit-files', 'jobkit-registry'])"
      reason: Forbidden
      messageExpression: >-
        'The Secret ' + variables.secret.metadata.name + ' belongs to jobkit. Give yours another name.'
    - expression: variables.secret.?type.orValue('') != 'kubernetes.io/service-account-token'
      reason: Forbidden
      message: >-
        You may not make a service account's token, which could outlive your access. Use your kubeconfig.
    # A Deployment's pods end in five characters, and a job's in eight.
    - expression: request.operation != 'CONNECT' || !request.name.matches('^jobkit-files-.*-[a-z0-9]{5}$')
      reason: Forbidden
      message: >-
        Commands in the file service would skip the queue. Submit a job, or reach your files with `jobkit cp`.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobkit-users
spec:
  policyName: jobkit-users
  validationActions: [Deny]
