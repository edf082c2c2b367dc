{{- if include "hpcq.hasServer" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hpcq-server
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hpcq-server
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  # To learn which attempt a reporting pod belongs to, and to fetch output that its launcher could not send.
  - apiGroups: [""]
    resources: [pods, pods/log]
    verbs: [get]
  {{- with (include "hpcq.storage" . | fromYaml).volume }}
  # For `hpcq pin-volume`.
  - apiGroups: [""]
    resources: [persistentvolumes]
    resourceNames: [{{ quote . }}]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  {{- end }}
---
# The batches that the controller leaves for it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hpcq-server
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, delete]
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: hpcq-server
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "hpcq.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: hpcq-server}
subjects:
  - {kind: ServiceAccount, name: hpcq-server, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
