{{/* The parts of a pod template that placement reads are typed here. The rest is checked when a pod is made. */}}
{{- define "scheduler.podTemplateSchema" -}}
description: A pod template. Its first container is the task.
type: object
required: [spec]
properties:
  metadata:
    type: object
    properties:
      labels: {type: object, additionalProperties: {type: string}}
      annotations: {type: object, additionalProperties: {type: string}}
  spec:
    type: object
    required: [containers]
    x-kubernetes-preserve-unknown-fields: true
    properties:
      containers:
        type: array
        minItems: 1
        maxItems: 16
        items:
          type: object
          required: [name]
          x-kubernetes-preserve-unknown-fields: true
          properties:
            name: {type: string}
            image: {type: string, description: The cluster's default image if absent.}
            command: {type: array, items: {type: string}}
            args: {type: array, items: {type: string}}
      nodeSelector: {type: object, additionalProperties: {type: string}}
      tolerations:
        type: array
        maxItems: 64
        items:
          type: object
          properties:
            key: {type: string}
            operator: {type: string}
            value: {type: string}
            effect: {type: string}
            tolerationSeconds: {type: integer}
      affinity:
        type: object
        x-kubernetes-preserve-unknown-fields: true
        properties:
          nodeAffinity:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              requiredDuringSchedulingIgnoredDuringExecution:
                type: object
                properties:
                  nodeSelectorTerms:
                    type: array
                    maxItems: 64
                    items:
                      type: object
                      properties:
                        {{- range list "matchExpressions" "matchFields" }}
                        {{ . }}:
                          type: array
                          maxItems: 64
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string}
                              operator: {type: string}
                              values: {type: array, items: {type: string}}
                        {{- end }}
{{- end }}
