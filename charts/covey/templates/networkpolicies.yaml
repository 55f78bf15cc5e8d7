{{- if .Values.networkPolicy.enabled -}}
{{- $values := .Values.networkPolicy -}}
{{- $release := include "covey.releaseSelector" . | fromYaml -}}
{{- $pods := dict "controllers" (dict "matchLabels" $release "matchExpressions" (list (include "covey.anyController" . | fromYaml))) -}}
{{- range list "api" "redis" "nats" "join" -}}
  {{- $_ := set $pods . (dict "matchLabels" (include "covey.selector" (list $ .) | fromYaml)) -}}
{{- end -}}
{{- $controlPlane := list (dict "podSelector" $pods.api) (dict "podSelector" $pods.controllers) -}}
{{- $rules := dict
  "api" (dict "port" 7700 "from" (and $values.apiFrom (concat $values.apiFrom $values.metricsFrom (list (dict "podSelector" $pods.join)))))
  "controllers" (dict "port" 7701 "from" $values.metricsFrom)
  "nats" (dict "port" 4222 "from" (and $values.natsFrom (concat $values.natsFrom $controlPlane)))
  "redis" (dict "port" 6379 "from" $controlPlane)
-}}
{{- range $name, $rule := $rules }}
{{- if include "covey.runs" (list $ $name) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "covey.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    {{- get $pods $name | toYaml | nindent 4 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ $rule.port }}, protocol: TCP}]
      {{- with $rule.from }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
