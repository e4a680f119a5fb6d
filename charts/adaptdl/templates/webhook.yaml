{{- $name := "jobkit-adaptdl-webhook" }}
{{- /* Made once, so that an upgrade never leaves the API server with another certificate than the pod's. */}}
{{- $tls := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $tls }}
{{- $authority := genCA $name 7300 }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $own := genSignedCert $host nil (list $host) 7300 $authority }}
{{- $tls = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}
{{- /* AdaptDL always answers in v1. 1.16 refuses a list without v1beta1; later versions, an answer in another version. */}}
{{- $fitting := semverCompare ">=1.17.0-0" .Capabilities.KubeVersion.Version | ternary "v1" "v1beta1" }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
data: {{ toJson $tls }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ $name }}}
      annotations:
        jobkit.dev/certificate: {{ get $tls "tls.crt" | sha256sum }}
    spec:
      {{- include "adaptdl.pod" . | nindent 6 }}
      containers:
        - name: validator
          {{- include "adaptdl.container" . | nindent 10 }}
          args: [validator, --port=8443, --tls=/tls]
          readinessProbe:
            httpGet: {path: /healthz, port: 8443, scheme: HTTPS}
            periodSeconds: 3
          volumeMounts:
            - {name: tls, mountPath: /tls}
      volumes:
        - {name: tls, secret: {secretName: {{ $name }}}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
spec:
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {port: {{ .Values.webhook.port }}, targetPort: 8443}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: jobkit-adaptdl
webhooks:
  - name: adaptdl.jobkit.dev
    admissionReviewVersions: {{ .Values.webhook.admissionReviewVersions | default (list $fitting) | toJson }}
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      caBundle: {{ get $tls "ca.crt" }}
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, path: /validate, port: {{ .Values.webhook.port }}}
    rules:
      - {apiGroups: [adaptdl.petuum.com], apiVersions: [v1], resources: [adaptdljobs], operations: [CREATE, UPDATE]}
