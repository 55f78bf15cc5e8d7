{{/* At most 39 characters, which leaves room for "-replicated-orchestrator". */}}
{{- define "covey.fullname" -}}
{{- $name := contains "covey" .Release.Name | ternary .Release.Name (printf "%s-covey" .Release.Name) -}}
{{- $name = .Values.fullnameOverride | default $name | replace "." "-" -}}
{{- if gt (len $name) 39 -}}
{{- $name = printf "%s-%s" (trunc 32 $name | trimSuffix "-") (sha256sum $name | trunc 6) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* (list $ SUFFIX) */}}
{{- define "covey.name" -}}
{{ include "covey.fullname" (first .) }}-{{ last . }}
{{- end -}}

{{/* (list $ SERVICE) */}}
{{- define "covey.host" -}}
{{ include "covey.name" . }}.{{ (first .).Release.Namespace }}.svc
{{- end -}}

{{- define "covey.releaseSelector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* (list $ COMPONENT) */}}
{{- define "covey.selector" -}}
{{ include "covey.releaseSelector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* (list $ COMPONENT) */}}
{{- define "covey.labels" -}}
{{- $ := first . -}}
{{ include "covey.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* (list $ SUFFIX COMPONENT), or (list $ SUFFIX) where they are the same. Ends inside `labels`. */}}
{{- define "covey.metadata" -}}
{{- $ := first . -}}
name: {{ include "covey.name" (list $ (index . 1)) }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "covey.labels" (list $ (last .)) | nindent 2 }}
{{- end -}}

{{- define "covey.controllerNames" -}}
replicated-orchestrator global-orchestrator job-orchestrator cron scheduler allocator dispatcher deployment-watcher status reaper relay
{{- end -}}

{{/* A match expression for every controller's pods. */}}
{{- define "covey.anyController" -}}
{key: app.kubernetes.io/component, operator: In, values: {{ include "covey.controllerNames" . | splitList " " | toJson }}}
{{- end -}}

{{/* (list $ "api"|"redis"|"nats"): not empty if the chart runs it. */}}
{{- define "covey.runs" -}}
{{- $values := (first .).Values -}}
{{- if not (get (dict "redis" $values.redis.external.url "nats" $values.nats.external.urls) (last .)) }}true{{ end -}}
{{- end -}}

{{- define "covey.apiScheme" -}}
{{ .Values.tls.api.enabled | ternary "https" "http" }}
{{- end -}}
