{{- $storage := include "hpcq.storage" . | fromYaml }}
{{- if $storage.size }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hpcq-history
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: {{ $storage.class | default "" | quote }}
  {{- with $storage.volume }}
  volumeName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $storage.size }}}
{{- end }}
{{- if $storage.volume }}
---
# For a cluster with no default StorageClass. The server's first pod ties it to a node, with `hpcq pin-volume`.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: {{ quote $storage.volume }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: {{ quote $storage.size }}}
  persistentVolumeReclaimPolicy: Retain
  claimRef: {namespace: {{ .Release.Namespace | quote }}, name: hpcq-history}
  hostPath: {path: {{ quote $storage.path }}, type: DirectoryOrCreate}
  {{- with $storage.affinity }}
  nodeAffinity:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
