{{- if include "hpcq.hasServer" . }}
{{- $server := include "hpcq.server" . | fromYaml }}
{{- $storage := include "hpcq.storage" . | fromYaml }}
{{- if and $storage.claim (gt (int $server.replicas) 1) }}
{{- fail "server.replicas must be 1 with SQLite; for more, name a PostgreSQL database in server.database.existingSecret" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hpcq-server
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  replicas: {{ int $server.replicas }}
  {{- if $storage.claim }}
  strategy: {type: Recreate}
  {{- else }}
  # Spelt out, so that a change back to Recreate removes these fields.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- end }}
  selector:
    matchLabels:
      {{- include "hpcq.serverSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "hpcq.serverSelector" . | fromYaml) (include "hpcq.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: hpcq-server
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
        {{- if and $storage.volume (or .Values.agent.enabled (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
        # SELinux lets no other type write to a node's folder. Whatever admits the agent admits this.
        seLinuxOptions: {type: spc_t}
        {{- end }}
      {{- with $storage.volume }}
      initContainers:
        - name: pin-volume
          image: {{ include "hpcq.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [/hpcq, pin-volume]
          args: [{{ print "--volume=" . | quote }}, --folder=/data, --owner=65532]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          securityContext:
            # The kubelet makes the folder root's.
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE, FOWNER]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /data}
      {{- end }}
      containers:
        - name: server
          image: {{ include "hpcq.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/hpcq, server]
          args:
            - --settings=/etc/hpcq/settings.yaml
            {{- if $storage.claim }}
            - --data-dir=/data
            {{- end }}
            - --metrics-addr=:8080
            - --history-addr=:8081
            - --reports-addr=:8082
            - --log-format=json
          env:
            - name: RUST_LOG
              value: {{ .Values.logLevel | quote }}
            {{- if $storage.claim }}
            # For large sorts. No other folder is writable.
            - {name: SQLITE_TMPDIR, value: /data}
            {{- else }}
            - name: HPCQ_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ quote $server.database.existingSecret }}, key: url}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: history, containerPort: 8081}
            - {name: reports, containerPort: 8082}
          # A migration of a large database may take long.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 3600
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 5
          {{- with $server.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: settings, mountPath: /etc/hpcq, readOnly: true}
            {{- if $storage.claim }}
            - {name: data, mountPath: /data}
            {{- else }}
            # For the files that the URL names, such as sslrootcert=/etc/hpcq-database/ca.crt.
            - {name: database, mountPath: /etc/hpcq-database, readOnly: true}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: hpcq-settings}
        {{- if $storage.claim }}
        - name: data
          persistentVolumeClaim: {claimName: {{ quote $storage.claim }}}
        {{- else }}
        - name: database
          secret: {secretName: {{ quote $server.database.existingSecret }}, defaultMode: 0440}
        {{- end }}
      affinity:
        {{- if $server.affinity }}
        {{- toYaml $server.affinity | nindent 8 }}
        {{- else }}
        {{- with (.Values.affinity).nodeAffinity }}
        nodeAffinity:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "hpcq.serverSelector" . | nindent 20 }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $server $field | default (get $.Values $field) }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: hpcq-history
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
    app.kubernetes.io/component: server
spec:
  selector:
    {{- include "hpcq.serverSelector" . | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: history}
    - {name: reports, port: 8082, targetPort: reports}
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if gt (int $server.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hpcq-server
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "hpcq.serverSelector" . | nindent 6 }}
{{- end }}
{{- end }}
