{{- $rules := .Files.Get "template-rules.yaml" | fromYamlArray }}
# The scheduler makes pods on users' behalf, so what they may not do themselves must not get into a template.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobkit-templates
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [jobkit.dev], apiVersions: ["*"], resources: [trainingjobs], operations: [CREATE, UPDATE]}
      - {apiGroups: [adaptdl.petuum.com], apiVersions: ["*"], resources: [adaptdljobs], operations: [CREATE, UPDATE]}
  matchConditions:
    # A job that older rules let in can still be halted.
    - name: new-templates
      expression: >-
        oldObject == null || dyn(object.spec).?roles != dyn(oldObject.spec).?roles
        || dyn(object.spec).?template != dyn(oldObject.spec).?template
  variables:
    - name: usersImages
      expression: {{ printf "%s/users/" (dig "registry" "host" "" .Values.cluster) | toJson | quote }}
    - name: ownImages
      expression: variables.usersImages + namespaceObject.metadata.?labels[?'jobkit.dev/user'].orValue('') + '/'
    - name: word
      expression: "'^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'"
    {{- $part := "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?" }}
    - name: labelKey
      expression: "'^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?{{ $part }}$'"
    - name: labelValue
      expression: "'^({{ $part }})?$'"
    - name: templates
      expression: >-
        request.resource.resource == 'adaptdljobs' ? [dyn(object.spec).template]
        : dyn(object.spec).roles.map(role, role.template)

    # What rules look at. Each has a list for every role, since CEL cannot flatten before Kubernetes 1.34.
    - name: pods
      expression: variables.templates.map(t, [t.spec])
    - name: labelsAndAnnotations
      expression: variables.templates.map(t, [t.?metadata.?labels.orValue({}), t.?metadata.?annotations.orValue({})])
    - name: labelsAndSelectors
      expression: variables.templates.map(t, [t.?metadata.?labels.orValue({}), t.spec.?nodeSelector.orValue({})])
    - name: containers
      expression: variables.templates.map(t, t.spec.containers + t.spec.?initContainers.orValue([]))
    - name: mountLists
      expression: >-
        variables.containers.map(all, all.filter(it, has(it.volumeMounts) && type(it.volumeMounts) == list)
        .map(it, it.volumeMounts.filter(mount, type(mount) == map && has(mount.mountPath))))
    - name: securityContexts
      expression: (variables.pods + variables.containers).map(all, all.map(it, it.?securityContext.orValue({})))
    - name: volumes
      expression: variables.templates.map(t, t.spec.?volumes.orValue([]))
    - name: tolerations
      expression: variables.templates.map(t, t.spec.?tolerations.orValue([]))
    - name: antiAffinityTerms
      expression: >-
        variables.templates.map(t,
        t.spec.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]))

    # What each rule has found.
    {{- range $rules }}
    {{- $unlisted := printf "it.filter(key, !(key in %s) && it[key] != null && it[key] != false && it[key] != '')" (toJson .allow) }}
    - name: {{ .name }}
      expression: >-
        variables.{{ .each }}.map(all,
        all.map(it, {{ .find | default $unlisted }}).filter(found, size(found) > 0)).filter(found, size(found) > 0)
    {{- end }}
  validations:
    {{- range $rules }}
    {{- $parts := splitList "%s" .message }}
    - expression: size(variables.{{ .name }}) == 0
      reason: Forbidden
      messageExpression: >-
        {{ first $parts | toJson }} + variables.{{ .name }}[0][0].join(', ') + {{ last $parts | toJson }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobkit-templates
spec:
  policyName: jobkit-templates
  validationActions: [Deny]
