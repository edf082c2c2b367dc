apiVersion: apps/v1
kind: Deployment
metadata:
  name: hpcq-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels:
      {{- include "hpcq.controllerSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "hpcq.controllerSelector" . | fromYaml) (include "hpcq.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: hpcq-controller
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ include "hpcq.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/hpcq, controller]
          args:
            - --settings
            - /etc/hpcq/settings.yaml
            - --launcher-image
            - {{ include "hpcq.image" . | quote }}
            - --metrics-addr
            - ":8080"
            - --queue-addr
            - ":8081"
            - --priority-class=hpcq
            {{- if include "hpcq.onlyUsersView" . }}
            - --bind-viewers
            {{- end }}
            {{- if include "hpcq.hasServer" . }}
            - --history-service=hpcq-history
            {{- end }}
            - --log-format
            - json
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: RUST_LOG
              value: {{ .Values.logLevel | quote }}
            {{- with .Values.mail.existingSecret }}
            - name: HPCQ_SMTP_USERNAME
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: username}
            - name: HPCQ_SMTP_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: password}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: queue, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # The whole folder: the kubelet never updates a file that is mounted alone.
            - {name: settings, mountPath: /etc/hpcq, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: hpcq-settings}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "hpcq.controllerSelector" . | nindent 20 }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hpcq-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "hpcq.controllerSelector" . | nindent 6 }}
{{- end }}
