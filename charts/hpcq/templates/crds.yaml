{{- /* Templates, because Helm never upgrades a chart's crds folder. Kept, because deleting one deletes its objects. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $metadata := dict "annotations" (dict "helm.sh/resource-policy" "keep") "labels" (include "hpcq.labels" $ | fromYaml) }}
---
{{ mergeOverwrite $crd (dict "metadata" $metadata) | toYaml }}
{{- end }}
