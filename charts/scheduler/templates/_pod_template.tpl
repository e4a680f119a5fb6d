{{/* The parts of a pod template that placement and admission read are typed here. The rest is checked when a pod is made. */}}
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
          {{- include "scheduler.containerSchema" . | nindent 10 }}
      initContainers:
        type: array
        maxItems: 16
        items:
          {{- include "scheduler.containerSchema" . | nindent 10 }}
      securityContext:
        {{- include "scheduler.securityContextSchema" . | nindent 8 }}
      runtimeClassName: {type: string}
      volumes:
        type: array
        maxItems: 64
        items:
          type: object
          required: [name]
          x-kubernetes-preserve-unknown-fields: true
          properties:
            name: {type: string}
            persistentVolumeClaim:
              type: object
              required: [claimName]
              properties:
                claimName: {type: string}
                readOnly: {type: boolean}
            projected:
              type: object
              properties:
                defaultMode: {type: integer}
                sources: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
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
          podAntiAffinity:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              requiredDuringSchedulingIgnoredDuringExecution:
                type: array
                items: {type: object, x-kubernetes-preserve-unknown-fields: true}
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

{{- define "scheduler.containerSchema" -}}
type: object
required: [name]
x-kubernetes-preserve-unknown-fields: true
properties:
  name: {type: string}
  image: {type: string, description: "For the task, the cluster's default image if absent."}
  command: {type: array, items: {type: string}}
  args: {type: array, items: {type: string}}
  ports:
    type: array
    items:
      type: object
      properties:
        name: {type: string}
        containerPort: {type: integer}
        protocol: {type: string}
        hostPort: {type: integer}
        hostIP: {type: string}
  securityContext:
    {{- include "scheduler.securityContextSchema" . | nindent 4 }}
  {{- range list "livenessProbe" "readinessProbe" "startupProbe" }}
  {{ . }}:
    {{- include "scheduler.actionSchema" . | nindent 4 }}
  {{- end }}
  lifecycle:
    type: object
    properties:
      {{- range list "postStart" "preStop" }}
      {{ . }}:
        {{- include "scheduler.actionSchema" . | nindent 8 }}
      {{- end }}
{{- end }}

{{- define "scheduler.securityContextSchema" -}}
type: object
x-kubernetes-preserve-unknown-fields: true
properties:
  capabilities:
    type: object
    properties:
      add: {type: array, items: {type: string}}
      drop: {type: array, items: {type: string}}
  seccompProfile:
    type: object
    properties:
      type: {type: string}
      localhostProfile: {type: string}
{{- end }}

{{/* A probe or a hook. */}}
{{- define "scheduler.actionSchema" -}}
type: object
x-kubernetes-preserve-unknown-fields: true
properties:
  {{- range list "httpGet" "tcpSocket" }}
  {{ . }}:
    type: object
    x-kubernetes-preserve-unknown-fields: true
    properties:
      host: {type: string}
  {{- end }}
{{- end }}
