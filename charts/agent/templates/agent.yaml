apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: jobkit-agent
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: jobkit-agent}
  # No job depends on it, and a node that is down must not hold up the others.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 100%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jobkit-agent}
    spec:
      serviceAccountName: jobkit-agent
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 1
      # It reaches the host's files through the first process. NVIDIA's runtime would not start it beside a dead card.
      hostPID: true
      tolerations:
        - {operator: Exists}
      containers:
        - name: agent
          image: {{ .Values.image }}
          command: [python, -m, jobkit_platform.agent, $(NODE), /proc/1/root]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: MALLOC_ARENA_MAX, value: "2"}
          resources:
            # Like kube-proxy it reserves nothing, so that a job which asks for a whole node still fits.
            requests: {cpu: 0, memory: 0}
            # py-spy maps the programs that it reads, which are users' own.
            limits: {memory: 1Gi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if .Values.privileged }}
            privileged: true
          # A privileged container gets only the devices that there are when it starts, and the driver may load later.
          volumeMounts:
            - {name: devices, mountPath: /dev}
      volumes:
        - {name: devices, hostPath: {path: /dev, type: Directory}}
            {{- else }}
            capabilities: {drop: [ALL], add: [SYS_PTRACE, DAC_OVERRIDE, FOWNER]}
            appArmorProfile: {type: Unconfined}
            {{- end }}
