{{- define "adaptdl.pod" -}}
serviceAccountName: jobkit-adaptdl
enableServiceLinks: false
tolerations:
  - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions:
            - {key: node-role.kubernetes.io/control-plane, operator: Exists}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  {{- if semverCompare ">=1.19.0-0" .Capabilities.KubeVersion.Version }}
  seccompProfile: {type: RuntimeDefault}
  {{- end }}
{{- end }}

{{- define "adaptdl.container" -}}
image: {{ .Values.image }}
command: [python, -m, jobkit_platform.adaptdl]
resources:
  requests: {cpu: 20m, memory: 96Mi}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
