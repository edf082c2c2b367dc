apiVersion: v1
kind: ConfigMap
metadata:
  name: hpcq-settings
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
data:
  settings.yaml: |
    {{- toYaml .Values.settings | nindent 4 }}
    {{- with .Values.rbac.accountManagers }}
    accountManagers:
      {{- toYaml . | nindent 6 }}
    {{- end }}
