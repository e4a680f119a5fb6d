apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nvidia-device-plugin
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nvidia-device-plugin}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nvidia-device-plugin}
    spec:
      runtimeClassName: nvidia
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      containers:
        - name: plugin
          image: {{ .Values.image }}
          command: [nvidia-device-plugin]
          env:
            - {name: DEVICE_LIST_STRATEGY, value: volume-mounts}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          # The runtime heeds NVIDIA_VISIBLE_DEVICES only from a container that has SYS_ADMIN.
          securityContext:
            capabilities: {drop: [ALL], add: [SYS_ADMIN]}
          volumeMounts:
            - {name: sockets, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - name: sockets
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
