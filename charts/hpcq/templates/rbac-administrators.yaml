# All that hpcq's own commands need. It sets uids and makes volumes of host paths, so trust its holders as you do root.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hpcq-administrator
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
rules:
  - apiGroups: [hpcq.io]
    resources: [hpcjobs, partitions, qoses, accounts, adjustments, reservations, submissionrules]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [hpcq.io]
    resources: [hpcjobs/status]
    verbs: [patch]
  - apiGroups: [hpcq.io]
    resources: [nodereports]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes, resourcequotas]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [hpcq-user]
    verbs: [bind]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
  # For hpcq doctor.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cilium-config]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get, list]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hpcq-administrator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [hpcq-controller]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["hpcq-queue:http", "hpcq-queue:metrics", "hpcq-history:metrics"]
    verbs: [get]
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["hpcq-history:http"]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [default, hpcq-administrator]
    verbs: [create]
---
# It has no rights. Its token tells the queue and the history that the caller is an administrator.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hpcq-administrator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
automountServiceAccountToken: false
{{- with .Values.rbac.administrators }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: hpcq-administrator
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "hpcq.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: hpcq-administrator}
subjects:
  {{- toYaml $.Values.rbac.administrators | nindent 2 }}
{{- end }}
{{- end }}
---
# For every account. The admission policy hpcq-account-managers leaves only members, their shares and their caps to change.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hpcq-account-manager
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
rules:
  - apiGroups: [hpcq.io]
    resources: [accounts]
    verbs: [get, list, watch, update, patch]
{{- range $account, $subjects := .Values.rbac.accountManagers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "hpcq-account-manager:%s" $account | quote }}
  labels:
    {{- include "hpcq.labels" $ | nindent 4 }}
rules:
  - apiGroups: [hpcq.io]
    resources: [accounts]
    resourceNames: [{{ quote $account }}]
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ printf "hpcq-account-manager:%s" $account | quote }}
  labels:
    {{- include "hpcq.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ printf "hpcq-account-manager:%s" $account | quote }}}
subjects:
  {{- toYaml $subjects | nindent 2 }}
{{- end }}
