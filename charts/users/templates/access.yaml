{{- range $name, $grants := .Values.users }}
{{- $secret := required "every user needs an entry in secrets" (get $.Values.secrets $name) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobkit-user
  namespace: user-{{ $name }}
---
# Unlike a client certificate, this token dies with its account.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: jobkit-user
  namespace: user-{{ $name }}
  labels:
    jobkit.dev/user: {{ $name | quote }}
  annotations:
    kubernetes.io/service-account.name: jobkit-user
---
apiVersion: v1
kind: Secret
type: kubernetes.io/dockerconfigjson
metadata:
  name: jobkit-registry
  namespace: user-{{ $name }}
data:
  {{- $login := dict "username" $name "password" $secret "auth" (print $name ":" $secret | b64enc) }}
  .dockerconfigjson: {{ dict "auths" (dict $.Values.registryHost $login) | toJson | b64enc }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobkit-user
  namespace: user-{{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobkit-user}
{{- if $grants.locked }}
subjects: []
{{- else }}
subjects:
  - {kind: ServiceAccount, name: jobkit-user, namespace: user-{{ $name }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobkit-pull-secret-reader
  namespace: user-{{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobkit-pull-secret-reader}
subjects:
  - {kind: ServiceAccount, name: jobkit-scheduler, namespace: {{ $.Release.Namespace }}}
  - {kind: ServiceAccount, name: jobkit-adaptdl, namespace: {{ $.Release.Namespace }}}
{{- end }}
