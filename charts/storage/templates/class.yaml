apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ .Values.className }}
  annotations:
    storageclass.kubernetes.io/is-default-class: {{ .Values.defaultClass | quote }}
provisioner: jobkit.dev/shared-folder
reclaimPolicy: Delete
volumeBindingMode: Immediate
