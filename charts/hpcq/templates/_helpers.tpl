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

{{- /* Admission's match conditions for somebody whose only way to run anything in a namespace is an HpcJob. */}}
{{- define "hpcq.ordinaryUser" -}}
- name: submits-jobs
  expression: authorizer.group('hpcq.io').resource('hpcjobs').namespace(request.namespace).check('create').allowed()
- name: cannot-create-pods
  expression: "!authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()"
- name: cannot-create-volumes
  expression: "!authorizer.group('').resource('persistentvolumes').check('create').allowed()"
{{- end }}

{{- /* Not empty unless rbac.everyoneCanView is set either way. */}}
{{- define "hpcq.onlyUsersView" -}}
{{- if not (kindIs "bool" .Values.rbac.everyoneCanView) }}true{{ end }}
{{- end }}

{{- define "hpcq.serverSelector" -}}
app.kubernetes.io/name: hpcq
app.kubernetes.io/component: server
{{- end }}

{{- /* The values under server, as YAML. After --reuse-values from a chart that had none, values.yaml gives no defaults. */}}
{{- define "hpcq.server" -}}
{{- $persistence := dict "size" "20Gi" "hostPath" "/var/lib/hpcq/history" }}
{{- $defaults := dict "enabled" true "replicas" 1 "database" (dict) "persistence" $persistence }}
{{- $given := .Values.server | default dict }}
{{- if not (hasKey $given "resources") }}
{{- $_ := set $defaults "resources" (dict "requests" (dict "memory" "256Mi")) }}
{{- end }}
{{- mergeOverwrite $defaults $given | toYaml }}
{{- end }}

{{- /* Not empty if the history server is installed. */}}
{{- define "hpcq.hasServer" -}}
{{- if (include "hpcq.server" . | fromYaml).enabled }}true{{ end }}
{{- end }}
