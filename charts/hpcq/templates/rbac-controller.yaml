apiVersion: v1
kind: ServiceAccount
metadata:
  name: hpcq-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hpcq-controller
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [hpcq.io]
    resources: [partitions, qoses, accounts, reservations, nodereports]
    verbs: [list, watch]
  - apiGroups: [hpcq.io]
    resources: [hpcjobs]
    verbs: [list, watch, delete]
  - apiGroups: [hpcq.io]
    resources: [hpcjobs/status]
    verbs: [update]
  - apiGroups: [hpcq.io]
    resources: [partitions/status, qoses/status, accounts/status, reservations/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hpcq-controller
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hpcq-controller}
subjects:
  - {kind: ServiceAccount, name: hpcq-controller, namespace: {{ .Release.Namespace | quote }}}
---
# The ledgers, the job id counter and the leader's lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hpcq-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  # For `hpcq shutdown`, which runs before an uninstall.
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [hpcq-controller]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hpcq-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hpcq-controller}
subjects:
  - {kind: ServiceAccount, name: hpcq-controller, namespace: {{ .Release.Namespace | quote }}}
