{{- /* A PersistentVolume binds one claim, so each user of a shared volume gets their own, with the same source. */}}
{{- $existing := dict }}
{{- if .Values.volumes }}
{{- range (lookup "v1" "PersistentVolume" "" "").items }}
{{- $_ := set $existing .metadata.name . }}
{{- end }}
{{- end }}
{{- range $user, $grants := .Values.users }}
{{- range $volume := $grants.volumes }}
{{- $name := print $volume ".user-" $user }}
{{- $source := required (print "volumes has no " $volume) (get $.Values.volumes $volume) }}
{{- $old := get $existing $name | default dict }}
{{- if ne (dig "metadata" "annotations" "jobkit.dev/source" (toJson $source) $old) (toJson $source) }}
{{- fail (printf "The volume %s is in use and cannot move. Give the new place another name in users_volumes, or take the volume from every group, run the playbook, and grant it again." $volume) }}
{{- end }}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: {{ $name }}
  annotations:
    jobkit.dev/source: {{ toJson $source | quote }}
spec:
  # Kubernetes demands a size, and does nothing with it.
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteMany]
  persistentVolumeReclaimPolicy: Retain
  claimRef:
    namespace: user-{{ $user }}
    name: {{ $volume | quote }}
    {{- if eq (dig "status" "phase" "" $old) "Released" }}
    # Its claim was deleted by hand. This lets the new one bind.
    uid: ""
    {{- end }}
  {{- toYaml $source | nindent 2 }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $volume | quote }}
  namespace: user-{{ $user }}
  labels:
    jobkit.dev/shared-volume: {{ $volume | quote }}
  {{- with $source.hostPath }}
  annotations:
    # jobkit mounts this claim where a job file names that folder of the host.
    jobkit.dev/path: {{ .path | quote }}
  {{- end }}
spec:
  accessModes: [ReadWriteMany]
  storageClassName: ""
  volumeName: {{ $name }}
  resources:
    requests: {storage: 1Ti}
{{- end }}
{{- end }}
