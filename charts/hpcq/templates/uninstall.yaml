{{- if .Values.uninstall.stopJobs }}
# Only the controller charges a job's pods and lets them go, so it must outlive them.
apiVersion: batch/v1
kind: Job
metadata:
  name: hpcq-shutdown
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        {{- include "hpcq.labels" . | nindent 8 }}
        app.kubernetes.io/component: shutdown
    spec:
      serviceAccountName: hpcq-controller
      restartPolicy: Never
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: shutdown
          image: {{ include "hpcq.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/hpcq, shutdown, --yes]
          args:
            - --controller-namespace={{ .Release.Namespace }}
            - --timeout={{ .Values.uninstall.timeout }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
