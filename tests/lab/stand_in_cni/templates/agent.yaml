apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stand-in-cni
spec:
  selector:
    matchLabels: {app: stand-in-cni}
  template:
    metadata:
      labels: {app: stand-in-cni}
    spec:
      hostNetwork: true
      securityContext: {runAsUser: 0}
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 1
      containers:
        - name: agent
          image: {{ .Values.image }}
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          command:
            - /busybox
            - sh
            - -c
            - |
              {{- range $node, $subnet := .Values.subnets }}
              {{- $ipam := dict "type" "host-local" "subnet" $subnet "rangeStart" (replace ".0/24" ".200" $subnet) }}
              {{- $plugin := dict "type" "stand-in" "isDefaultGateway" true "ipam" $ipam }}
              [ "$NODE" != {{ $node }} ] || echo '{{ toJson (dict "cniVersion" "1.0.0" "name" "other" "plugins" (list $plugin)) }}' >/list
              {{- end }}
              /busybox cp /cni/bridge /cni/stand-in
              /busybox cp /list /net.d/20-other.conflist
              /busybox sleep inf
          volumeMounts:
            - {name: programs, mountPath: /cni}
            - {name: settings, mountPath: /net.d}
      volumes:
        - {name: programs, hostPath: {path: /opt/cni/bin}}
        - {name: settings, hostPath: {path: /etc/cni/net.d}}
