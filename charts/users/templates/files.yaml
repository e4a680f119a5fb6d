{{- range $name, $_ := .Values.users }}
{{- $secret := required "every user needs an entry in secrets" (get $.Values.secrets $name) }}
{{- $token := print "files:" $secret | sha256sum }}
---
apiVersion: v1
kind: Secret
metadata:
  name: jobkit-files
  namespace: user-{{ $name }}
data:
  token: {{ b64enc $token }}
---
apiVersion: v1
kind: Service
metadata:
  name: jobkit-files
  namespace: user-{{ $name }}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: jobkit-files}
  ports:
    - {port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobkit-files
  namespace: user-{{ $name }}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: jobkit-files}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jobkit-files}
      annotations:
        jobkit.dev/token: {{ sha256sum $token }}
    spec:
      automountServiceAccountToken: false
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
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: files
          image: {{ $.Values.image }}
          command: [python, -m, jobkit_platform.files]
          env:
            - name: JOBKIT_FILES_TOKEN
              valueFrom:
                secretKeyRef: {name: jobkit-files, key: token}
          ports:
            - {containerPort: 8080}
          startupProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 1
            failureThreshold: 300
          resources:
            requests: {cpu: 5m, memory: 32Mi}
          # Root, to read what tasks of any uid have written. It mounts nothing but this user's volume.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE, FOWNER]}
          volumeMounts:
            - {name: volume, mountPath: /jobkit}
            - {name: scratch, mountPath: /tmp}
      volumes:
        # It holds a project that is submitted through the portal, whose secret files must stay off the volume.
        - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
        - {name: volume, persistentVolumeClaim: {claimName: jobkit-volume}}
{{- end }}
