# Apart from the settings, since the scheduler watches this and needs no restart for it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobkit-cells
  namespace: {{ .Release.Namespace }}
data:
  layout.json: {{ .Values.layout | quote }}
