apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobkit-scheduler
  namespace: {{ .Release.Namespace }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: jobkit-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jobkit-scheduler}
      annotations:
        jobkit.dev/settings: {{ toJson .Values.cluster | sha256sum }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      serviceAccountName: jobkit-scheduler
      priorityClassName: system-cluster-critical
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
        - name: scheduler
          image: {{ .Values.image }}
          command: [python, -m, jobkit_platform.scheduler, /etc/jobkit/cluster.json]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: JOBKIT_METRICS_ADDRESS, value: "$(POD_IP):9090"}
            - {name: JOBKIT_NODE_METRICS_ADDRESS, value: "$(POD_IP):9400"}
            - {name: JOBKIT_METRICS_TOKEN, valueFrom: {secretKeyRef: {name: jobkit-metrics, key: token}}}
            - {name: JOBKIT_LEADER_SECONDS, value: {{ .Values.leaderSeconds | quote }}}
          ports:
            - {name: metrics, containerPort: 9090}
            - {name: node-metrics, containerPort: 9400}
          startupProbe:
            exec: {command: [test, -e, /tmp/jobkit-scheduler-ready]}
            periodSeconds: 1
            failureThreshold: 300
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/jobkit}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: jobkit-cluster}}
        - {name: tmp, emptyDir: {}}
