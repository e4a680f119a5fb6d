apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobkit-adaptdl
  namespace: {{ .Release.Namespace }}
spec:
  # Upstream elects no leader, so two must never run at once.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: jobkit-adaptdl}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jobkit-adaptdl}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9091"
    spec:
      {{- include "adaptdl.pod" . | nindent 6 }}
      containers:
        - name: controller
          {{- include "adaptdl.container" . | nindent 10 }}
          args: [controller, --port=9091]
          env:
            - {name: ADAPTDL_SUPERVISOR_URL, value: "http://jobkit-adaptdl.{{ .Release.Namespace }}.svc:8080"}
            - {name: ADAPTDL_SCHED_VERSION, value: {{ .Chart.AppVersion | quote }}}
          ports:
            - {name: metrics, containerPort: 9091}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
        - name: allocator
          {{- include "adaptdl.container" . | nindent 10 }}
          args: [allocator, --interval={{ .Values.intervalSeconds }}]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
        - name: supervisor
          {{- include "adaptdl.container" . | nindent 10 }}
          args: [supervisor, --port=8080]
          readinessProbe:
            httpGet: {path: /healthz, port: 8080}
            periodSeconds: 3
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: jobkit-adaptdl
  namespace: {{ .Release.Namespace }}
spec:
  selector: {app.kubernetes.io/name: jobkit-adaptdl}
  ports:
    - {name: supervisor, port: 8080}
