# Grants are annotations of the job's namespace, which its user can read but not change.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobkit-grants
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [jobkit.dev], apiVersions: ["*"], resources: [trainingjobs], operations: [CREATE, UPDATE]}
      - {apiGroups: [adaptdl.petuum.com], apiVersions: ["*"], resources: [adaptdljobs], operations: [CREATE, UPDATE]}
  variables:
    - name: elastic
      expression: request.resource.resource == 'adaptdljobs'
    # An AdaptDLJob's requests are annotations.
    - name: specs
      expression: >-
        (oldObject == null ? [dyn(object)] : [dyn(object), dyn(oldObject)]).map(job, !variables.elastic ? job.spec : dyn({
        'suspend': dyn(job.metadata.?annotations[?'jobkit.dev/halt'].orValue('') == 'true'),
        'kill': dyn(job.metadata.?annotations[?'jobkit.dev/kill'].orValue('') == 'true'),
        'rerun': dyn(job.metadata.?annotations[?'jobkit.dev/rerun'].orValue('')),
        'virtualCluster': dyn(''),
        'roles': dyn([job.spec])}))
    - name: spec
      expression: variables.specs[0]
    - name: oldSpec
      expression: variables.specs[size(variables.specs) - 1]
    - name: clusters
      expression: namespaceObject.metadata.?annotations[?'jobkit.dev/virtual-clusters'].orValue('default').split(',')
    - name: withheld
      expression: namespaceObject.metadata.?annotations[?'jobkit.dev/withheld-volumes'].orValue('').split(',')
    - name: readOnly
      expression: namespaceObject.metadata.?annotations[?'jobkit.dev/read-only-volumes'].orValue('').split(',')
    # Halting, killing and labelling need no grant.
    - name: asksToRun
      expression: >-
        oldObject == null || (variables.spec != variables.oldSpec && !variables.spec.suspend && !variables.spec.kill)
    - name: moves
      expression: oldObject != null && variables.spec.virtualCluster != variables.oldSpec.virtualCluster
    - name: placed
      expression: oldObject != null && oldObject.?status.?phase.orValue('') in ['Starting', 'Running', 'Halting']
    - name: claims
      expression: >-
        variables.spec.roles.map(role, role.template.spec.?volumes.orValue([])
        .filter(volume, has(volume.persistentVolumeClaim)).map(volume, volume.persistentVolumeClaim))
    - name: withheldClaims
      expression: >-
        variables.claims.map(all, all.filter(claim, claim.claimName in variables.withheld))
        .filter(found, size(found) > 0)
    # A volume on the shared mount cannot be read-only by itself.
    - name: writtenClaims
      expression: >-
        variables.claims.map(all,
        all.filter(claim, claim.claimName in variables.readOnly && !claim.?readOnly.orValue(false)))
        .filter(found, size(found) > 0)
  validations:
    - expression: >-
        !(variables.elastic && variables.asksToRun)
        || namespaceObject.metadata.?annotations[?'jobkit.dev/elastic'].orValue('') == 'true'
      reason: Forbidden
      message: 'You may not use the elastic nodes. Ask your operator to add you to a group that has `elastic: true`.'
    - expression: >-
        variables.elastic || !(variables.asksToRun || variables.moves)
        || '*' in variables.clusters || variables.spec.virtualCluster in variables.clusters
      reason: Forbidden
      messageExpression: >-
        'You may not use the virtual cluster ' + variables.spec.virtualCluster + '. Choose from: '
        + variables.clusters.join(', ') + '. Or ask your operator to add you to a group that has it.'
    - expression: "!variables.asksToRun || size(variables.withheldClaims) == 0"
      reason: Forbidden
      messageExpression: >-
        'You may not use the volume ' + variables.withheldClaims[0][0].claimName
        + '. Submit the job without it, or ask your operator to add you to a group that has it.'
    - expression: "!variables.asksToRun || size(variables.writtenClaims) == 0"
      reason: Forbidden
      messageExpression: >-
        'You may only read the volume ' + variables.writtenClaims[0][0].claimName + '. Submit the job with --volume '
        + variables.writtenClaims[0][0].claimName + ':ro, or with readOnly: true beside its claimName.'
    - expression: "!(variables.placed && variables.moves)"
      reason: Forbidden
      message: A job that holds hardware cannot move to another virtual cluster. Halt it, move it, and resume it.
    # These two would be rules of the resource, but there the API server cannot bound their cost.
    - expression: >-
        variables.elastic || oldObject == null || oldObject.?status.?phase.orValue('') in ['Halted', 'Failed']
        || (variables.spec.roles == variables.oldSpec.roles && variables.spec.?weights == variables.oldSpec.?weights
        && variables.spec.?mendedCode == variables.oldSpec.?mendedCode
        && variables.spec.?packages == variables.oldSpec.?packages)
      reason: Invalid
      message: What a job runs cannot change unless it is Halted or Failed.
    - expression: >-
        variables.elastic || oldObject == null
        || variables.spec.roles.all(role, role.template.spec.containers[0].?image.orValue('').contains('@')
        || variables.oldSpec.roles.exists(old, old.name == role.name
        && old.template.spec.containers[0].?image == role.template.spec.containers[0].?image))
      reason: Invalid
      message: A role's image cannot change, except to one that is pinned by its digest.
    - expression: >-
        variables.elastic || oldObject == null || (variables.spec.?element == variables.oldSpec.?element
        && (!has(variables.spec.array) || ['indexes', 'names', 'grid', 'points'].all(key,
        variables.spec.array[?key] == variables.oldSpec.array[?key])))
      reason: Invalid
      message: An array's elements and their values cannot change. Submit a new job.
    # The queue may have let it pass others on the promise of this limit.
    - expression: >-
        !variables.placed || !has(variables.oldSpec.timeLimitSeconds)
        || (has(variables.spec.timeLimitSeconds)
        && variables.spec.timeLimitSeconds <= variables.oldSpec.timeLimitSeconds)
      reason: Forbidden
      message: A job that holds hardware cannot have its time limit raised. Halt it, raise the limit, and resume it.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobkit-grants
spec:
  policyName: jobkit-grants
  validationActions: [Deny]
