{{/* Kubernetes fills in each $(VARIABLE), so that no password appears in a pod's spec. */}}

{{- define "covey.redisUrl" -}}
{{- $bundled := printf "%s://%s:6379" (.Values.tls.redis.enabled | ternary "rediss" "redis") (include "covey.host" (list . "redis")) -}}
{{- $login := printf "://%s:$(REDIS_PASSWORD)@" .Values.redis.external.username -}}
{{- .Values.redis.external.url | default $bundled | replace "://" $login -}}
{{- end -}}

{{/* (list $ USER URLS): without URLS, NATS as pods reach it. */}}
{{- define "covey.natsUrl" -}}
{{- $ := first . -}}
{{- $user := index . 1 -}}
{{- $scheme := $.Values.tls.nats.enabled | ternary "tls" "nats" -}}
{{- $bundled := printf "%s://%s:%d" $scheme (include "covey.host" (list $ "nats")) (int $.Values.nats.service.port) -}}
{{- $login := printf "://%s:$(NATS_%s_PASSWORD)@" $user (upper $user) -}}
{{- coalesce (last .) $.Values.nats.external.urls (list $bundled) | join "," | replace "://" $login -}}
{{- end -}}

{{- define "covey.processEnv" -}}
- {name: COVEY_REGION, value: {{ quote .Values.region }}}
- {name: COVEY_LOG_LEVEL, value: {{ .Values.logLevel }}}
{{ include "covey.trust.env" . }}
{{- end -}}

{{/* The variables that the API and every controller take from Secrets, as JSON. */}}
{{- define "covey.controlCredentials" -}}
{"REDIS_PASSWORD": "redisPassword", "NATS_CONTROL_PASSWORD": "natsControlPassword", "COVEY_CLUSTER_SEED": "clusterSeed"}
{{- end -}}

{{- define "covey.controlEnv" -}}
{{ include "covey.processEnv" . }}
- {name: COVEY_REDIS_URL, value: {{ include "covey.redisUrl" . | quote }}}
- {name: COVEY_NATS_URL, value: {{ include "covey.natsUrl" (list . "control" list) | quote }}}
{{- if not (kindIs "invalid" .Values.redis.external.waitForReplicas) }}
- {name: COVEY_REDIS_REPLICAS, value: {{ quote .Values.redis.external.waitForReplicas }}}
{{- end }}
{{- end -}}
