{{- if .Values.networkPolicy.enabled }}
{{- $apiServer := list }}
{{- range .Values.networkPolicy.apiServerAddresses }}
{{- $apiServer = append $apiServer (dict "ipBlock" (dict "cidr" .)) }}
{{- end }}
{{- /* On many managed clusters the API server reaches pods through a tunnel that ends in kube-system. */}}
{{- $tunnel := dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" "kube-system")) }}
{{- $readersPorts := dict "controller" "queue" }}
{{- if include "hpcq.hasServer" . }}
{{- $_ := set $readersPorts "server" "history" }}
{{- end }}
{{- range $component, $port := $readersPorts }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hpcq-{{ $component }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include (printf "hpcq.%sSelector" $component) $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # No selector matches the API server, so the port stays open until its addresses are known. Callers need a token anyway.
    - ports: [{port: {{ $port }}, protocol: TCP}]
      {{- if or $apiServer $.Values.networkPolicy.queueClients }}
      from:
        {{- concat $apiServer (list $tunnel) $.Values.networkPolicy.queueClients | toYaml | nindent 8 }}
      {{- end }}
    - ports: [{port: metrics, protocol: TCP}]
      from:
        {{- concat $apiServer (list $tunnel) $.Values.networkPolicy.metricsClients | toYaml | nindent 8 }}
    {{- if eq $component "server" }}
    # For every job's pod, and for agents, which may be on their nodes' own network. Each shows its pod's token.
    - ports: [{port: reports, protocol: TCP}]
    {{- end }}
{{- end }}
{{- end }}
