{{- range $name, $grants := .Values.users }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: user-{{ $name }}
  labels:
    jobkit.dev/user: {{ $name | quote }}
    pod-security.kubernetes.io/enforce: baseline
  annotations:
    # A removed user's jobs and data stay.
    helm.sh/resource-policy: keep
    # Admission reads these at each request.
    {{- $withheld := list }}
    {{- range $volume, $_ := $.Values.volumes }}
    {{- if not (has $volume ($grants.volumes | default list)) }}
    {{- $withheld = append $withheld $volume }}
    {{- end }}
    {{- end }}
    jobkit.dev/virtual-clusters: {{ $grants.virtualClusters | default (list "default") | join "," | quote }}
    jobkit.dev/elastic: {{ $grants.elastic | default false | quote }}
    jobkit.dev/volumes: {{ join "," $grants.volumes | quote }}
    jobkit.dev/read-only-volumes: {{ join "," $grants.readOnlyVolumes | quote }}
    jobkit.dev/default-volumes: {{ join "," $grants.defaultVolumes | quote }}
    jobkit.dev/withheld-volumes: {{ join "," $withheld | quote }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: jobkit-volume
  namespace: user-{{ $name }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  {{- /* A claim cannot change once it is made, so new settings apply to new users only. */}}
  {{- $existing := lookup "v1" "PersistentVolumeClaim" (print "user-" $name) "jobkit-volume" }}
  accessModes: [ReadWriteMany]
  storageClassName: {{ dig "spec" "storageClassName" $.Values.storageClass $existing | quote }}
  resources:
    requests:
      storage: {{ dig "spec" "resources" "requests" "storage" $.Values.volumeSize $existing | quote }}
{{- end }}
