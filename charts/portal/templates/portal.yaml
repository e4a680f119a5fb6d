{{- if .Values.web }}
{{- $settings := merge (fromJson .Values.directories) .Values.settings | toJson }}
apiVersion: v1
kind: Secret
metadata:
  name: jobkit-portal
  namespace: {{ .Release.Namespace }}
data:
  settings.json: {{ b64enc $settings }}
---
apiVersion: v1
kind: Service
metadata:
  name: jobkit-portal
  namespace: {{ .Release.Namespace }}
spec:
  selector: {app.kubernetes.io/name: jobkit-portal}
  ports:
    - {name: portal, port: 8080}
    - {name: apps, port: 8081}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobkit-portal
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: jobkit-portal}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jobkit-portal}
      annotations:
        jobkit.dev/settings: {{ sha256sum $settings }}
    spec:
      serviceAccountName: jobkit-portal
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
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: portal
          image: {{ .Values.image }}
          command: [python, -m, jobkit_platform.portal, /settings/settings.json]
          env:
            # Each thread would otherwise keep the buffers of its largest upload.
            - {name: MALLOC_ARENA_MAX, value: "2"}
          startupProbe:
            tcpSocket: {port: 8081}
            periodSeconds: 1
            failureThreshold: 600
          resources:
            requests: {cpu: 20m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /settings}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: settings, secret: {secretName: jobkit-portal}}
        - {name: scratch, emptyDir: {}}
{{- end }}
