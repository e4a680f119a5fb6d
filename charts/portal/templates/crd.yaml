apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: accounts.jobkit.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: jobkit.dev
  scope: Cluster
  names: {kind: Account, plural: accounts, singular: account}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Origin, type: string, jsonPath: .spec.origin}
        - {name: Login, type: string, jsonPath: .spec.identity.login}
        - {name: Access, type: string, jsonPath: .status.access}
      schema:
        openAPIV3Schema:
          description: What the portal and the directory have decided about a user. See docs/signing-in.md.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, pattern: "^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$"}
            spec:
              type: object
              required: [origin]
              properties:
                origin: {type: string, enum: [inventory, portal, directory]}
                groups: {type: array, items: {type: string}}
                identity:
                  type: object
                  required: [source, id, login]
                  properties:
                    source: {type: string}
                    id: {type: string}
                    login: {type: string}
                    groups: {type: array, items: {type: string}}
                    validUntil: {type: number}
                    gone: {type: boolean}
                removedBy: {type: string}
                renewal: {type: integer}
            status:
              type: object
              properties:
                access: {type: string, enum: [Active, Locked, Removed]}
                message: {type: string}
                renewal: {type: integer}
                namespace: {type: string}
