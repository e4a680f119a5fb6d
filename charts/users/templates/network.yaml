{{- /* The ranges of ports around the closed ones: a NetworkPolicy can only allow. */}}
{{- $open := list }}
{{- $from := 1 }}
{{- range append .Values.closedPorts 65536 }}
{{- if lt $from (int .) }}
{{- $open = append $open (list $from (sub . 1)) }}
{{- end }}
{{- $from = add1 . | int }}
{{- end }}
{{- if .Values.networkPolicies }}
{{- range $name, $_ := .Values.users }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jobkit-user
  namespace: user-{{ $name }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace }}}
  egress:
    - to:
        - podSelector: {}
    # For network plugins that route around the hosts' own rules.
    - ports:
        {{- range $protocol := list "TCP" "UDP" }}
        {{- range $open }}
        - {protocol: {{ $protocol }}, port: {{ first . }}, endPort: {{ last . }}}
        {{- end }}
        {{- end }}
---
# The API server's proxy comes from an address that differs with the network plugin. The service wants a token.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jobkit-files
  namespace: user-{{ $name }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: jobkit-files}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {protocol: TCP, port: 8080}
{{- end }}
{{- end }}
