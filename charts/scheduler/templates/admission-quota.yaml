# The meter's ConfigMap has a message for each namespace that is full. Its user can still halt, resume and delete.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobkit-quota
spec:
  # An API server that has just started, and has not read the ConfigMap yet, must not refuse a halt.
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: jobkit.dev/user, operator: Exists}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets], operations: [CREATE, UPDATE]}
      - {apiGroups: [jobkit.dev], apiVersions: ["*"], resources: [trainingjobs], operations: [CREATE, UPDATE]}
      - {apiGroups: [adaptdl.petuum.com], apiVersions: ["*"], resources: [adaptdljobs], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: by-a-user-who-is-full
      expression: >-
        has(params.data) && request.namespace in params.data
        && request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':jobkit-user'
  variables:
    # The parts that can be large, of the new object and the old. An AdaptDLJob's requests are annotations.
    - name: bulk
      expression: >-
        [dyn(object), dyn(oldObject)].map(it, [
        dyn(it.?data.orValue({})), dyn(it.?binaryData.orValue({})),
        dyn(it.?spec.?roles.orValue([])), dyn(it.?spec.?template.orValue({})),
        dyn(it.metadata.?labels.orValue({})), dyn(it.metadata.?finalizers.orValue([]))])
    - name: keepsAnnotations
      expression: >-
        object.metadata.?annotations.orValue({}).all(key,
        (key.startsWith('jobkit.dev/') && size(object.metadata.annotations[key]) <= 16
        && size(object.metadata.annotations) <= 32)
        || oldObject.metadata.?annotations[?key] == object.metadata.annotations[?key])
  validations:
    - expression: >-
        oldObject != null && variables.bulk[0] == variables.bulk[1] && variables.keepsAnnotations
        && size(object.metadata.?ownerReferences.orValue([])) <= 1
      reason: Forbidden
      messageExpression: string(params.data[request.namespace])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobkit-quota
spec:
  policyName: jobkit-quota
  paramRef: {name: jobkit-quota, namespace: {{ .Release.Namespace }}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
