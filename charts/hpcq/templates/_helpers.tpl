{{- define "hpcq.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "hpcq.labels" -}}
app.kubernetes.io/name: hpcq
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "hpcq.controllerSelector" -}}
app.kubernetes.io/name: hpcq
app.kubernetes.io/component: controller
{{- end }}
