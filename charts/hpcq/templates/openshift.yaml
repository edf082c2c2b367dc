{{- /* OpenShift's default constraints choose each pod's uid themselves, and allow no host paths. */}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
# For hpcq's own pods and the job pods that the controller creates: Kubernetes' restricted level, under any uid but root's.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: hpcq
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
allowHostDirVolumePlugin: false
allowHostIPC: false
allowHostNetwork: false
allowHostPID: false
allowHostPorts: false
allowPrivilegeEscalation: false
allowPrivilegedContainer: false
readOnlyRootFilesystem: false
requiredDropCapabilities: [ALL]
runAsUser: {type: MustRunAsNonRoot}
seLinuxContext: {type: MustRunAs}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default, localhost/hpcq/job.json{{ if dig "jobs" "userNamespaces" false (.Values.settings | default dict) }}, localhost/hpcq/job-user-namespaces.json{{ end }}]
volumes: [configMap, downwardAPI, emptyDir, persistentVolumeClaim, projected, secret]
{{- $grants := dict "hpcq-controller" "hpcq" }}
{{- if .Values.agent.enabled }}
{{- $_ := set $grants "hpcq-agent" "privileged" }}
{{- end }}
{{- if include "hpcq.hasServer" . }}
{{- /* On a node's folder, its first container runs as root. */}}
{{- $_ := set $grants "hpcq-server" (empty (include "hpcq.storage" . | fromYaml).volume | ternary "hpcq" "privileged") }}
{{- end }}
{{- range $account, $constraints := $grants }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $account }}-scc
  labels:
    {{- include "hpcq.labels" $ | nindent 4 }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [{{ $constraints }}]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $account }}-scc
  labels:
    {{- include "hpcq.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $account }}-scc}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
