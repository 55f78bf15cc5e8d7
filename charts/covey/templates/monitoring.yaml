{{/* (list $ JOB). The alerts select the API by its job, and the dashboard groups by region. */}}
{{- define "covey.scrape" -}}
interval: {{ (first .).Values.monitoring.serviceMonitor.interval }}
honorLabels: true
relabelings:
  - {action: replace, targetLabel: job, replacement: {{ last . }}}
  - {action: replace, targetLabel: region, replacement: {{ quote (first .).Values.region }}}
{{- end -}}

{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "covey.metadata" (list $ "api") | nindent 2 }}
    {{- range $key, $value := .labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "covey.selector" (list $ "api") | nindent 6 }}
  endpoints:
    - port: {{ include "covey.apiScheme" $ }}
      scheme: {{ include "covey.apiScheme" $ }}
      {{- include "covey.scrape" (list $ "covey-api") | nindent 6 }}
      authorization:
        type: Bearer
        credentials:
          name: {{ required "monitoring.serviceMonitor.token.existingSecret: name a Secret for a viewer's token; it may be created later" .token.existingSecret | quote }}
          key: {{ quote .token.key }}
      {{- if $.Values.tls.api.enabled }}
      tlsConfig:
        serverName: {{ include "covey.host" (list $ "api") }}
        {{- if $.Values.tls.trust.existingSecret }}
        ca: {secret: {name: {{ quote $.Values.tls.trust.existingSecret }}, key: {{ quote $.Values.tls.trust.key }}}}
        {{- else if include "covey.trust.on" $ }}
        ca: {configMap: {name: {{ include "covey.name" (list $ "trust") }}, key: ca.crt}}
        {{- end }}
      {{- end }}
---
# It selects all the release's pods, but only controllers and agents have a port called metrics.
apiVersion: v1
kind: Service
metadata:
  {{- include "covey.metadata" (list $ "metrics") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "covey.releaseSelector" $ | nindent 4 }}
  ports:
    - {name: metrics, port: 7701, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "covey.metadata" (list $ "metrics") | nindent 2 }}
    {{- range $key, $value := .labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "covey.selector" (list $ "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      {{- include "covey.scrape" (list $ "covey-processes") | nindent 6 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "covey.metadata" (list $ "alerts") | nindent 2 }}
    {{- range $key, $value := .labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  {{- $.Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "covey.metadata" (list $ "dashboard") | nindent 2 }}
    {{- range $key, $value := .labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
data:
  covey.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
