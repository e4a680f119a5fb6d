{{- if and .Values.notifyOperators (not .Values.cluster.notifyAllowed) }}
{{- fail "scheduler_notify_operators is set. Also allow those addresses, with scheduler_notify_allowed." }}
{{- end }}
{{- if .Values.cluster.notifyAllowed }}
{{- $settings := merge (dict "allowed" .Values.cluster.notifyAllowed) .Values.notifier | toJson }}
{{- range .Values.cluster.notifyAllowed }}
{{- if not (regexMatch "^(@[^/@ ]+|https?://[^/@ ]+(/[^ ?#]*)?)$" .) }}
{{- fail (printf "scheduler_notify_allowed has %q. Write @DOMAIN for mail, or how a URL begins, as in https://hooks.example.com/." .) }}
{{- end }}
{{- if and (hasPrefix "@" .) (not (regexMatch "^mailtos?://" $.Values.notifier.mailServer)) }}
{{- fail (printf "scheduler_notify_allowed has %s. For mail, also set scheduler_notify_mail_server to a mailtos:// URL." .) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobkit-notifier
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobkit-notifier
rules:
  - {apiGroups: [jobkit.dev], resources: [trainingjobs], verbs: [list, watch]}
  - {apiGroups: [adaptdl.petuum.com], resources: [adaptdljobs], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [jobkit-notify], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [jobkit-notify], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobkit-notifier
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobkit-notifier}
subjects:
  - {kind: ServiceAccount, name: jobkit-notifier, namespace: {{ .Release.Namespace }}}
---
apiVersion: v1
kind: Secret
metadata:
  name: jobkit-notifier
  namespace: {{ .Release.Namespace }}
data:
  settings.json: {{ b64enc $settings }}
---
{{- with .Values.notifyOperators }}
{{- $destinations := list }}
{{- range . }}
{{- $destinations = append $destinations (dict "id" (sha256sum . | trunc 8) "address" .) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: jobkit-notify
  namespace: {{ $.Release.Namespace }}
data:
  notify.json: {{ dict "destinations" $destinations "events" (list "fail") | toJson | b64enc }}
---
# The notifier keeps the operators' outbox here.
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobkit-notify
  namespace: {{ $.Release.Namespace }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobkit-notifier
  namespace: {{ .Release.Namespace }}
spec:
  # Two would each send every message.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: jobkit-notifier}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jobkit-notifier}
      annotations:
        jobkit.dev/settings: {{ sha256sum $settings }}
    spec:
      serviceAccountName: jobkit-notifier
      terminationGracePeriodSeconds: 1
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
        - name: notifier
          image: {{ .Values.image }}
          command: [python, -m, jobkit_platform.notifier, /etc/jobkit/settings.json]
          resources:
            requests: {cpu: 10m, memory: 96Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/jobkit}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, secret: {secretName: jobkit-notifier}}
        - {name: tmp, emptyDir: {}}
{{- end }}
