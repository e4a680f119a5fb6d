apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: jobkit-infiniband
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: jobkit-infiniband}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jobkit-infiniband}
    spec:
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      nodeSelector: {jobkit.dev/infiniband: "true"}
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      # Only root may make a socket in the kubelet's folder.
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: plugin
          image: {{ .Values.image }}
          command: [python, -m, jobkit_platform.infiniband, /host]
          resources:
            requests: {cpu: 10m, memory: 48Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sockets, mountPath: /host/var/lib/kubelet/device-plugins}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: devices, mountPath: /host/dev, readOnly: true}
      volumes:
        - {name: sockets, hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}}
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        # /dev/infiniband itself is made anew when its driver is reloaded. The plugin only lists it.
        - {name: devices, hostPath: {path: /dev, type: Directory}}
