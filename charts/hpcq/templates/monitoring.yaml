{{- $labels := include "hpcq.labels" . | fromYaml }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: hpcq
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) (.labels | default dict) $labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "hpcq.controllerSelector" $ | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval | quote }}
      authorization:
        credentials: {name: hpcq-metrics-reader, key: token}
{{- if include "hpcq.hasServer" $ }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: hpcq-history
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) (.labels | default dict) $labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "hpcq.serverSelector" $ | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval | quote }}
{{- end }}
---
# Accounts' series need a token that may list Accounts. This one can do no more than any user.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hpcq-metrics-reader
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: hpcq-metrics-reader
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: hpcq-metrics-reader
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hpcq-usage-viewer
  labels:
    {{- toYaml $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hpcq-usage-viewer}
subjects:
  - {kind: ServiceAccount, name: hpcq-metrics-reader, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- with .Values.monitoring.rules }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: hpcq
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) (.labels | default dict) $labels | toYaml | nindent 4 }}
spec:
  {{- $.Files.Get "files/alerts/rules.yaml" | trim | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboards }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hpcq-dashboards
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) (.labels | default dict) $labels | toYaml | nindent 4 }}
data:
  {{- /* The sidecar puts the files of all ConfigMaps in one folder. */}}
  {{- range $path, $_ := $.Files.Glob "files/dashboards/*.json" }}
  hpcq-{{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
