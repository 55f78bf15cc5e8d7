{{/* SERVER is "api", "redis" or "nats". */}}

{{/* (list $ SERVER): not empty if the chart runs it with TLS. */}}
{{- define "covey.tls.on" -}}
{{- if (get (first .).Values.tls (last .)).enabled }}{{ include "covey.runs" . }}{{ end -}}
{{- end -}}

{{/* (list $ SERVER): not empty if the chart makes its certificate. */}}
{{- define "covey.tls.generated" -}}
{{- if not (get (first .).Values.tls (last .)).existingSecret }}{{ include "covey.tls.on" . }}{{ end -}}
{{- end -}}

{{- define "covey.tls.anyGenerated" -}}
{{- range list "api" "redis" "nats" }}{{ include "covey.tls.generated" (list $ .) }}{{ end -}}
{{- end -}}

{{/* (list $ SERVER), or (list $ "ca") */}}
{{- define "covey.tls.secret" -}}
{{- $generated := include "covey.name" (list (first .) (printf "%s-tls" (last .))) -}}
{{- (get (first .).Values.tls (last .)).existingSecret | default $generated -}}
{{- end -}}

{{/* The CA's Secret data as JSON: what the cluster has, or else new and the same for the whole render. */}}
{{- define "covey.tls.ca" -}}
{{- if not (hasKey .Values "_ca") -}}
  {{- $secret := include "covey.tls.secret" (list . "ca") -}}
  {{- $data := lookup "v1" "Secret" .Release.Namespace $secret | dig "data" dict -}}
  {{- if not (and (get $data "tls.crt") (get $data "tls.key")) -}}
    {{- if .Values.tls.ca.existingSecret -}}
      {{- fail (printf "tls.ca.existingSecret: cannot read tls.crt and tls.key from the Secret %s; create it first, or give each server an existingSecret" $secret) -}}
    {{- end -}}
    {{- $made := genCAWithKey (printf "Covey %s" .Values.region | trunc 64) 3650 (genPrivateKey "ecdsa") -}}
    {{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) -}}
  {{- end -}}
  {{- $_ := set .Values "_ca" (pick $data "tls.crt" "tls.key") -}}
{{- end -}}
{{- toJson (get .Values "_ca") -}}
{{- end -}}

{{/* (list $ SERVER): the names in its certificate, with spaces between. Loopback is for port-forward. */}}
{{- define "covey.tls.hosts" -}}
{{- $ := first . -}}
{{- $server := last . -}}
{{- $service := include "covey.name" . -}}
{{- $host := include "covey.host" . -}}
{{- $hosts := list $service (trimSuffix ".svc" $host) $host (printf "%s.cluster.local" $host) "localhost" "127.0.0.1" -}}
{{- $hosts = concat $hosts (get $.Values.tls $server).hosts -}}
{{- if and (eq $server "api") $.Values.ingress.enabled -}}
  {{- $hosts = append $hosts $.Values.ingress.host -}}
{{- else if eq $server "nats" -}}
  {{- range $.Values.nats.publicUrls }}{{ $hosts = append $hosts (urlParse .).hostname }}{{ end -}}
{{- end -}}
{{- $hosts | uniq | sortAlpha | join " " -}}
{{- end -}}

{{/* (list $ SERVER): a generated certificate is kept for as long as this stays the same. */}}
{{- define "covey.tls.issuedFor" -}}
{{- $ca := include "covey.tls.ca" (first .) | fromJson -}}
{{- printf "%s %s" (get $ca "tls.crt") (include "covey.tls.hosts" .) | sha256sum -}}
{{- end -}}

{{/* (list $ SERVER): its Secret's data as JSON. It is empty without TLS, or if it cannot be seen yet. */}}
{{- define "covey.tls.certificate" -}}
{{- $ := first . -}}
{{- $memo := printf "_certificate.%s" (last .) -}}
{{- if and (include "covey.tls.on" .) (not (hasKey $.Values $memo)) -}}
  {{- $stored := lookup "v1" "Secret" $.Release.Namespace (include "covey.tls.secret" .) -}}
  {{- $data := dig "data" dict $stored -}}
  {{- if include "covey.tls.generated" . -}}
    {{- if ne (include "covey.tls.issuedFor" .) (dig "metadata" "annotations" "checksum/issued-for" "" $stored) -}}
      {{- $addresses := list -}}
      {{- $names := list -}}
      {{- range include "covey.tls.hosts" . | splitList " " -}}
        {{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end -}}
      {{- end -}}
      {{- $ca := include "covey.tls.ca" $ | fromJson -}}
      {{- $signer := buildCustomCert (get $ca "tls.crt") (get $ca "tls.key") -}}
      {{- $made := genSignedCertWithKey (include "covey.name" .) $addresses $names 3650 $signer (genPrivateKey "ecdsa") -}}
      {{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $.Values $memo (pick $data "tls.crt" "tls.key") -}}
{{- end -}}
{{- get $.Values $memo | default dict | toJson -}}
{{- end -}}

{{/* (list $ SERVER) */}}
{{- define "covey.tls.volume" -}}
{{- if include "covey.tls.on" . -}}
- name: tls
  secret: {secretName: {{ include "covey.tls.secret" . | quote }}, defaultMode: 0440}
{{- end -}}
{{- end -}}

{{/* (list $ SERVER) */}}
{{- define "covey.tls.mount" -}}
{{- if include "covey.tls.on" . -}}
- {name: tls, mountPath: /etc/covey/tls, readOnly: true}
{{- end -}}
{{- end -}}

{{/* Every trusted authority, as PEM. */}}
{{- define "covey.trust.bundle" -}}
{{- if .Values.tls.trust.existingSecret -}}
  {{- lookup "v1" "Secret" .Release.Namespace .Values.tls.trust.existingSecret | dig "data" .Values.tls.trust.key "" | b64dec -}}
{{- else -}}
  {{- if include "covey.tls.anyGenerated" . -}}
    {{- get (include "covey.tls.ca" . | fromJson) "tls.crt" | b64dec | trim }}{{ "\n" -}}
  {{- end -}}
  {{- with .Values.tls.trust.extra }}{{ trim . }}{{ "\n" }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* Empty if there is no bundle, and so the image's public authorities are trusted. */}}
{{- define "covey.trust.on" -}}
{{- if or .Values.tls.trust.existingSecret (include "covey.trust.bundle" .) }}true{{ end -}}
{{- end -}}

{{- define "covey.trust.env" -}}
{{- if include "covey.trust.on" . -}}
- {name: COVEY_CA_FILE, value: /etc/covey/trust/ca.crt}
{{- end -}}
{{- end -}}

{{- define "covey.trust.mount" -}}
{{- if include "covey.trust.on" . -}}
- {name: trust, mountPath: /etc/covey/trust, readOnly: true}
{{- end -}}
{{- end -}}

{{- define "covey.trust.volume" -}}
{{- if .Values.tls.trust.existingSecret -}}
- name: trust
  secret:
    secretName: {{ .Values.tls.trust.existingSecret | quote }}
    items: [{key: {{ .Values.tls.trust.key | quote }}, path: ca.crt}]
{{- else if include "covey.trust.on" . -}}
- name: trust
  configMap: {name: {{ include "covey.name" (list . "trust") }}}
{{- end -}}
{{- end -}}
