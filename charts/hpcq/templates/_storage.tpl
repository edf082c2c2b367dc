{{- /*
Where SQLite's files are, as YAML. It is empty with PostgreSQL or without a server.

  claim      the claim that the server mounts
  size       set if the claim is the chart's
  class      that claim's StorageClass, or else
  volume     the chart's own PersistentVolume,
  path       its folder on a node,
  affinity   and that node, if it takes over the folder from an earlier volume

A claim that exists keeps its choice, since another would be an empty database.
*/}}
{{- define "hpcq.storage" -}}
{{- $server := include "hpcq.server" . | fromYaml }}
{{- $wanted := $server.persistence }}
{{- if or (not $server.enabled) $server.database.existingSecret }}
{{- else if $wanted.existingClaim }}
claim: {{ quote $wanted.existingClaim }}
{{- else }}
{{- $claim := (lookup "v1" "PersistentVolumeClaim" .Release.Namespace "hpcq-history").spec }}
{{- $class := $wanted.storageClassName }}
{{- if $claim }}
  {{- if and $class (ne $class ($claim.storageClassName | default "")) }}
    {{- fail "server.persistence.storageClassName differs from the class of the claim hpcq-history; to move the history, back it up, name a new claim in server.persistence.existingClaim, and restore it" }}
  {{- end }}
  {{- $class = $claim.storageClassName }}
{{- else if not $class }}
  {{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
    {{- if eq (dig "metadata" "annotations" "storageclass.kubernetes.io/is-default-class" "" .) "true" }}
      {{- $class = .metadata.name }}
    {{- end }}
  {{- end }}
{{- end }}
claim: hpcq-history
{{- if $class }}
class: {{ quote $class }}
size: {{ quote $wanted.size }}
{{- else }}
{{- $first := print "hpcq-history." .Release.Namespace }}
{{- $name := $first }}
{{- $volume := dict }}
{{- if $claim }}
  {{- $name = $claim.volumeName | default $first }}
  {{- $volume = lookup "v1" "PersistentVolume" "" $name }}
{{- else }}
  {{- /* A volume whose claim was deleted never binds again, so a new one takes over its folder and its node. */}}
  {{- range $number := untilStep 2 100 1 }}
    {{- $found := lookup "v1" "PersistentVolume" "" $name }}
    {{- if $found }}{{ $volume = $found }}{{ end }}
    {{- if not (dig "spec" "claimRef" "uid" "" $found) }}{{ break }}{{ end }}
    {{- $name = printf "%s.%d" $first $number }}
  {{- end }}
{{- end }}
volume: {{ quote $name }}
size: {{ dig "resources" "requests" "storage" $wanted.size ($claim | default dict) | quote }}
path: {{ dig "spec" "hostPath" "path" $wanted.hostPath $volume | quote }}
{{- if ne $name $first }}
affinity: {{ dig "spec" "nodeAffinity" (dict) $volume | toJson }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
