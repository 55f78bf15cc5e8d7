{{- /* Refuses what values.schema.json cannot: unknown controllers, and values that do not work together. */ -}}
{{- $controllers := include "covey.controllerNames" . | splitList " " -}}
{{- range keys .Values.controllers.overrides -}}
  {{- if not (has . $controllers) -}}
    {{- fail (printf "controllers.overrides: there is no controller %q; choose from %s" . (join ", " $controllers)) -}}
  {{- end -}}
{{- end -}}
{{- $redis := .Values.redis.external -}}
{{- if and (not $redis.url) (or $redis.username $redis.waitForReplicas) -}}
  {{- fail "redis.external: username and waitForReplicas need a url; the bundled Redis has no replicas and one user" -}}
{{- end -}}
{{- if not .Values.nats.external.urls -}}
  {{- if gt (int .Values.nats.external.feedReplicas) 1 -}}
    {{- fail "nats.external.feedReplicas: the bundled NATS is one server; set nats.external.urls" -}}
  {{- end -}}
  {{- $scheme := .Values.tls.nats.enabled | ternary "tls://" "nats://" -}}
  {{- range .Values.nats.publicUrls -}}
    {{- if not (hasPrefix $scheme .) -}}
      {{- fail (printf "nats.publicUrls: %s must begin with %s, as tls.nats.enabled is %t" . $scheme $.Values.tls.nats.enabled) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.tls.trust.existingSecret .Values.tls.trust.extra -}}
  {{- fail "tls.trust.existingSecret replaces tls.trust.extra; put those certificates into that Secret" -}}
{{- end -}}
{{- $seen := list .Values.region -}}
{{- range .Values.peers -}}
  {{- if has .name $seen -}}
    {{- fail (printf "peers: %s is this region or is listed twice; give each region a name of its own" .name) -}}
  {{- end -}}
  {{- $seen = append $seen .name -}}
  {{- if not $.Values.nats.publicUrls -}}
    {{- fail (printf "nats.publicUrls: say where %s reaches this region's NATS" .name) -}}
  {{- end -}}
{{- end -}}
