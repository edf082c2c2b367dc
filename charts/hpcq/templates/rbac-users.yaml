# To bind in a user's namespace. Whoever could create or change a pod would escape both its uid and its bill.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hpcq-user
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
rules:
  - apiGroups: [hpcq.io]
    resources: [hpcjobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/exec, pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, secrets, configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
  # For the queue API. The admission policy hpcq-user-tokens allows no other use.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [default]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hpcq-viewer
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
rules:
  - apiGroups: [hpcq.io]
    resources: [partitions, qoses, reservations, submissionrules]
    verbs: [get, list, watch]
  {{- if not (.Values.settings.privateData).usage }}
  # Their statuses hold each user's usage.
  - apiGroups: [hpcq.io]
    resources: [accounts]
    verbs: [get, list, watch]
  {{- end }}
  # kubectl lists these when a manifest's kind is misspelt, and would report the refusal instead of the mistake.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hpcq-usage-viewer
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
rules:
  - apiGroups: [hpcq.io]
    resources: [accounts]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hpcq-queue-viewer
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["hpcq-queue:http", "hpcq-history:http"]
    verbs: [get]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [default]
    verbs: [create]
{{- if include "hpcq.onlyUsersView" . }}
---
# The queue and the history check each caller's token themselves, so reaching them gives a stranger nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hpcq-queue-proxy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["hpcq-queue:http", "hpcq-history:http"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hpcq-queue-proxy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hpcq-queue-proxy}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- range until 8 }}
---
# The controller fills these with whoever holds hpcq-user in some namespace. One holds only some thousands of subjects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hpcq-users-{{ . }}
  labels:
    {{- include "hpcq.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hpcq-viewer}
{{- end }}
{{- else if .Values.rbac.everyoneCanView }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hpcq-viewer
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hpcq-viewer}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hpcq-queue-viewer
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hpcq-queue-viewer}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
