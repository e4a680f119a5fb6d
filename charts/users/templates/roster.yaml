# With this, users who come between runs of the playbook get just what the playbook would give them.
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobkit-roster
  namespace: {{ .Release.Namespace }}
data:
  roster.json: {{ toJson .Values.roster | quote }}
  values.json: {{ omit .Values "users" "secrets" "roster" | toJson | quote }}
  release: {{ .Release.Name }}
