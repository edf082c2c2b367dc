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
    resources: [namespaces, nodes]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, create, patch]
  # It counts them by their metadata, deletes those that no job needs, and reads only scripts, for the history. RBAC
  # cannot say that.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts, limitranges, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [resourcequotas]
    resourceNames: [hpcq-user]
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [{{ range until 8 }}{{ if . }}, {{ end }}hpcq-users-{{ . }}{{ end }}]
    verbs: [patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [hpcq-viewer]
    verbs: [bind]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [hpcq.io]
    resources: [partitions, qoses, accounts, adjustments, reservations, nodereports]
    verbs: [list, watch]
  - apiGroups: [hpcq.io]
    resources: [hpcjobs]
    verbs: [list, watch, delete]
  - apiGroups: [hpcq.io]
    resources: [hpcjobs/status]
    verbs: [update]
  - apiGroups: [hpcq.io]
    resources: [partitions/status, qoses/status, accounts/status, adjustments/status, reservations/status]
    verbs: [patch]
  - apiGroups: [hpcq.io]
    resources: [submissionrules]
    verbs: [list, watch]
  - apiGroups: [hpcq.io]
    resources: [submissionrules/status]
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
  # Batches for the history server, and the address that launchers report to.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [hpcq-history]
    verbs: [get]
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
