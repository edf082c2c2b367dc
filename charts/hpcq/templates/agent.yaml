{{- $namespaces := dig "jobs" "userNamespaces" false (.Values.settings | default dict) }}
{{- if and $namespaces (or (not .Values.agent.enabled) (eq (toString .Values.agent.seccompProfile) "false")) }}
{{- fail "settings.jobs.userNamespaces needs agent.enabled and agent.seccompProfile, since the agent installs the profile that allows them" }}
{{- end }}
{{- if .Values.agent.enabled }}
{{- $agent := .Values.agent }}
{{- $checks := not (empty $agent.healthCheck.command) }}
{{- $serves := ne $agent.devicePlugin.mode "Never" }}
{{- $seccomp := ne (toString $agent.seccompProfile) "false" }}
{{- $reports := not (empty (include "hpcq.hasServer" .)) }}
{{- $selector := dict "app.kubernetes.io/name" "hpcq" "app.kubernetes.io/component" "agent" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hpcq-agent
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  # Running jobs do not need the agent, so a large cluster need not be upgraded one node at a time.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 25%}
  template:
    metadata:
      labels:
        {{- merge (dict) $selector (include "hpcq.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: hpcq-agent
      # For the history's address, which then needs no DNS. Helm makes Services before DaemonSets.
      enableServiceLinks: {{ $reports }}
      terminationGracePeriodSeconds: 5
      {{- if $checks }}
      # The health check sees the node's processes and network.
      hostPID: true
      hostNetwork: true
      {{- end }}
      containers:
        - name: agent
          image: {{ include "hpcq.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/hpcq-agent, run]
          args:
            - {{ print "--kubelet-directory=" $agent.kubeletDirectory | quote }}
            {{- with $agent.runtimeSocket }}
            - {{ print "--runtime-socket=" . | quote }}
            {{- end }}
            {{- if $seccomp }}
            - --seccomp-directory=/seccomp
            {{- end }}
            {{- if $namespaces }}
            - --user-namespaces
            {{- end }}
            - --device-plugin={{ $agent.devicePlugin.mode }}
            - --shares-per-gpu={{ int $agent.devicePlugin.sharesPerGpu }}
            {{- if $reports }}
            - --report-address=$(HPCQ_HISTORY_SERVICE_HOST):8082
            {{- end }}
            {{- if $checks }}
            - {{ print "--health-interval=" $agent.healthCheck.interval | quote }}
            - {{ print "--health-timeout=" $agent.healthCheck.timeout | quote }}
            - "--"
            {{- /* The kubelet expands $(NAME) in arguments, and turns $$ into $. */}}
            {{- range $agent.healthCheck.command }}
            - {{ toString . | replace "$" "$$" | toJson }}
            {{- end }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: NODE_ADDRESS
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            - name: RUST_LOG
              value: {{ .Values.logLevel | quote }}
          {{- with $agent.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            # The kubelet's and the runtime's sockets belong to root.
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
            {{- if or $checks (ne (toString $agent.privileged) "false") }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # With propagation it sees a driver that comes later, and keeps no other pod's volume mounted.
            - {name: host, mountPath: /host, readOnly: {{ not $checks }}, mountPropagation: HostToContainer}
            - {name: cgroups, mountPath: /cgroups}
            {{- if $reports }}
            - {name: token, mountPath: /.hpcq/input, readOnly: true}
            {{- end }}
            {{- if $seccomp }}
            - {name: seccomp, mountPath: /seccomp/hpcq}
            {{- end }}
            {{- if or $serves $namespaces }}
            - {name: device-plugins, mountPath: /device-plugins}
            {{- end }}
            {{- if $serves }}
            - {name: cdi, mountPath: /cdi}
            {{- end }}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- if $reports }}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {audience: hpcq, path: token}
        {{- end }}
        {{- if $seccomp }}
        - name: seccomp
          hostPath: {path: {{ print $agent.kubeletDirectory "/seccomp/hpcq" | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if or $serves $namespaces }}
        # The kubelet has this directory here whatever its root directory is.
        - name: device-plugins
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
        {{- end }}
        {{- if $serves }}
        - name: cdi
          hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
        {{- end }}
      nodeSelector:
        {{- merge (dict) ($agent.nodeSelector | default dict) (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      {{- range $field := list "tolerations" "priorityClassName" }}
      {{- with get $agent $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
