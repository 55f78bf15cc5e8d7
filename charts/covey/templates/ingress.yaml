{{- if .Values.ingress.enabled -}}
{{- $api := list . "api" -}}
{{- $host := required "ingress.host: give the name that clients will use" .Values.ingress.host -}}
{{- if not (or .Values.ingress.existingSecret .Values.tls.api.enabled) -}}
  {{- fail "ingress.existingSecret: name a certificate, since the API has none and tokens must not travel in the clear" -}}
{{- end -}}
{{- $scheme := include "covey.apiScheme" . -}}
{{- /* Watches and logs are streams that stay open. */ -}}
{{- $defaults := dict -}}
{{- range $name, $value := dict "backend-protocol" (upper $scheme) "proxy-buffering" "off" "proxy-read-timeout" "3600" "proxy-body-size" "0" -}}
  {{- $_ := set $defaults (printf "nginx.ingress.kubernetes.io/%s" $name) $value -}}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "covey.metadata" $api | nindent 2 }}
  annotations:
    {{- mergeOverwrite $defaults .Values.ingress.annotations | toYaml | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $host }}]
      secretName: {{ .Values.ingress.existingSecret | default (include "covey.tls.secret" $api) | quote }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "covey.name" $api }}, port: {name: {{ $scheme }}}}
{{- end }}
