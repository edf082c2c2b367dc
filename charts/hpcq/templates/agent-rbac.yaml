{{- if .Values.agent.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hpcq-agent
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hpcq-agent
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
rules:
  - apiGroups: [hpcq.io]
    resources: [nodereports]
    verbs: [get, list, watch, create, update]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # The kubelet's settings alone. nodes/proxy would also let it run commands in any pod.
  - apiGroups: [""]
    resources: [nodes/configz]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hpcq-agent
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hpcq-agent}
subjects:
  - {kind: ServiceAccount, name: hpcq-agent, namespace: {{ .Release.Namespace | quote }}}
---
# All agents share a service account, but the API server knows which node each token's pod is on.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hpcq-agent
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [hpcq.io]
        apiVersions: ["*"]
        resources: [nodereports]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:hpcq-agent'
  validations:
    - expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
      message: an agent may write only the report of its own node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hpcq-agent
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  policyName: hpcq-agent
  validationActions: [Deny]
{{- end }}
