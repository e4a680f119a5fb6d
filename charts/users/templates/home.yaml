{{- range .Values.users }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: user-{{ .name }}
  labels:
    jobkit.dev/user: {{ .name | quote }}
    pod-security.kubernetes.io/enforce: baseline
  annotations:
    # A removed user's jobs and data stay.
    helm.sh/resource-policy: keep
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: jobkit-volume
  namespace: user-{{ .name }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  {{- /* A claim cannot change once it is made, so new settings apply to new users only. */}}
  {{- $existing := lookup "v1" "PersistentVolumeClaim" (print "user-" .name) "jobkit-volume" }}
  accessModes: [ReadWriteMany]
  storageClassName: {{ dig "spec" "storageClassName" $.Values.storageClass $existing | quote }}
  resources:
    requests:
      storage: {{ dig "spec" "resources" "requests" "storage" $.Values.volumeSize $existing | quote }}
{{- end }}
