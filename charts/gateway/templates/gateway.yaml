{{- $tls := dict "ca.crt" "" "tls.crt" (b64enc .Values.certificate) "tls.key" (b64enc .Values.key) }}
{{- if ne (empty .Values.certificate) (empty .Values.key) }}
{{- fail "Set both certificate and key, or neither." }}
{{- end }}
{{- if not .Values.certificate }}
{{- /* Callers have been told to trust it, so it is kept for as long as the host stays. */}}
{{- $made := lookup "v1" "Secret" .Release.Namespace "jobkit-gateway" }}
{{- if and (eq (dig "metadata" "annotations" "jobkit.dev/host" "" $made) .Values.host) (dig "data" "ca.crt" "" $made) }}
{{- $tls = $made.data }}
{{- else }}
{{- $authority := genCA "jobkit-gateway" 3650 }}
{{- $names := list .Values.host }}
{{- $isAddress := regexMatch "^[0-9.]+$" .Values.host }}
{{- $own := genSignedCert .Values.host (ternary $names list $isAddress) (ternary list $names $isAddress) 3650 $authority }}
{{- $tls = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: jobkit-gateway
  namespace: {{ .Release.Namespace }}
  annotations:
    jobkit.dev/host: {{ .Values.host | quote }}
data: {{ toJson $tls }}
---
# Every user may read this one.
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobkit-gateway
  namespace: {{ .Release.Namespace }}
data:
  url: https://{{ .Values.host }}:{{ .Values.port }}
  {{- with .Values.portal }}
  portalUrl: https://{{ $.Values.host }}:{{ .port }}
  appsUrl: https://{{ $.Values.host }}:{{ .appsPort }}
  {{- end }}
  ca.crt: {{ get $tls "ca.crt" | b64dec | quote }}
  tls.crt: {{ regexFind "(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----" (get $tls "tls.crt" | b64dec) | quote }}
  traefik.yaml: |
    tls:
      stores:
        default:
          defaultCertificate: {certFile: /tls/tls.crt, keyFile: /tls/tls.key}
    http:
      middlewares:
        # A route is /USER/NAME/, which the model's server knows nothing of.
        route: {stripPrefixRegex: {regex: ["^/[^/]+/[^/]+"]}}
        # Only when a replica could not be reached at all.
        retry: {retry: {attempts: 3}}
        # A browser sends a host's cookies to all of its ports. A model gets none, sets none, and runs no script.
        apart:
          headers:
            customRequestHeaders: {Cookie: ""}
            customResponseHeaders: {Set-Cookie: "", Clear-Site-Data: "", Content-Security-Policy: sandbox}
      {{- if .Values.portal }}
      routers:
        portal: {entryPoints: [portal], rule: "PathPrefix(`/`)", service: portal}
        apps: {entryPoints: [apps], rule: "PathPrefix(`/`)", service: apps}
      services:
        portal: {loadBalancer: {servers: [{url: "http://jobkit-portal.{{ .Release.Namespace }}:8080"}]}}
        apps: {loadBalancer: {servers: [{url: "http://jobkit-portal.{{ .Release.Namespace }}:8081"}]}}
      {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: jobkit-gateway
spec:
  controller: traefik.io/ingress-controller
---
apiVersion: v1
kind: Service
metadata:
  name: jobkit-gateway
  namespace: {{ .Release.Namespace }}
spec:
  type: NodePort
  selector: {app.kubernetes.io/name: jobkit-gateway}
  ports:
    - {name: models, port: 8443, nodePort: {{ .Values.nodePort }}}
    {{- with .Values.portal }}
    - {name: portal, port: 8444, nodePort: {{ .nodePort }}}
    - {name: apps, port: 8445, nodePort: {{ .appsNodePort }}}
    {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobkit-gateway
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: jobkit-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jobkit-gateway}
      annotations:
        jobkit.dev/certificate: {{ get $tls "tls.crt" | sha256sum }}
    spec:
      serviceAccountName: jobkit-gateway
      # Only the container `routes`, which listens on no port, gets the token.
      automountServiceAccountToken: false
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
        - name: traefik
          image: {{ .Values.image }}
          command:
            - traefik
            - --global.checkNewVersion=false
            - --global.sendAnonymousUsage=false
            - --entryPoints.models.address=:8443
            - --entryPoints.models.asDefault=true
            - --entryPoints.models.http.tls=true
            - --entryPoints.models.http.middlewares=apart@file,route@file,retry@file
            {{- if .Values.portal }}
            {{- range $name, $port := dict "portal" 8444 "apps" 8445 }}
            - --entryPoints.{{ $name }}.address=:{{ $port }}
            - --entryPoints.{{ $name }}.http.tls=true
            # By default an upload would be cut off after a minute.
            - --entryPoints.{{ $name }}.transport.respondingTimeouts.readTimeout=24h
            {{- end }}
            {{- end }}
            - --entryPoints.traefik.address=:8080
            - --ping=true
            - --providers.file.directory=/settings
            - --providers.providersThrottleDuration=100ms
            # Below the servers' own 5 s, so that it never sends on a connection that they are closing.
            - --serversTransport.forwardingTimeouts.idleConnTimeout=2s
            - --serversTransport.forwardingTimeouts.dialTimeout=2s
          readinessProbe:
            httpGet: {path: /ping, port: 8080}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 10
          resources:
            requests: {cpu: 20m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls}
            - {name: routes, mountPath: /settings}
            - {name: settings, mountPath: /settings/traefik.yaml, subPath: traefik.yaml}
        - name: routes
          image: {{ .Values.routesImage | quote }}
          command: [python, -m, jobkit_platform.routes, /routes/routes.yaml]
          startupProbe:
            exec: {command: [test, -e, /routes/routes.yaml]}
            periodSeconds: 1
            failureThreshold: 300
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: routes, mountPath: /routes}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
      volumes:
        - {name: routes, emptyDir: {}}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        - {name: tls, secret: {secretName: jobkit-gateway}}
        - {name: settings, configMap: {name: jobkit-gateway}}
