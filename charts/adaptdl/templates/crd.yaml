apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: adaptdljobs.adaptdl.petuum.com
  annotations:
    # Removing it would delete every job.
    helm.sh/resource-policy: keep
spec:
  group: adaptdl.petuum.com
  scope: Namespaced
  names: {kind: AdaptDLJob, plural: adaptdljobs, singular: adaptdljob, shortNames: [adljob, adljobs]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Ready, type: integer, jsonPath: .status.readyReplicas}
        - {name: Replicas, type: integer, jsonPath: .status.replicas}
        - {name: Restarts, type: integer, jsonPath: .status.group}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [template]
              properties:
                template: {type: object, x-kubernetes-preserve-unknown-fields: true}
                minReplicas: {type: integer, minimum: 0, maximum: 4096}
                maxReplicas: {type: integer, minimum: 1, maximum: 4096}
                preemptible: {type: boolean}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
