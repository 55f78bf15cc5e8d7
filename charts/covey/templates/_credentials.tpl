{{/* Each of these takes (list $ NAME), where NAME is a key of .Values.credentials. */}}

{{/* Not empty if the chart makes it, which it never does for an external server. */}}
{{- define "covey.credential.generated" -}}
{{- $ := first . -}}
{{- $name := last . -}}
{{- $server := regexFind "^(redis|nats)" $name | default "api" -}}
{{- if not (get $.Values.credentials $name).existingSecret }}{{ include "covey.runs" (list $ $server) }}{{ end -}}
{{- end -}}

{{- define "covey.credential.secret" -}}
{{- $ := first . -}}
{{- $name := last . -}}
{{- if include "covey.credential.generated" . -}}
{{- include "covey.name" (list $ (kebabcase $name)) -}}
{{- else -}}
{{- $advice := printf "credentials.%s.existingSecret: name the Secret that holds the external server's password" $name -}}
{{- required $advice (get $.Values.credentials $name).existingSecret -}}
{{- end -}}
{{- end -}}

{{/* A generated Secret ignores `key`, so that changing it cannot lose a credential. */}}
{{- define "covey.credential.key" -}}
{{- $given := get (first .).Values.credentials (last .) -}}
{{- if $given.existingSecret }}{{ $given.key }}{{ else }}{{ kebabcase (last .) }}{{ end -}}
{{- end -}}

{{- define "covey.credential.ref" -}}
{secretKeyRef: {name: {{ include "covey.credential.secret" . | quote }}, key: {{ include "covey.credential.key" . | quote }}}}
{{- end -}}

{{/*
What the cluster has, or else a new value, which is the same for the whole render. It is empty for
an existingSecret that cannot be seen yet.
*/}}
{{- define "covey.credential.value" -}}
{{- $ := first . -}}
{{- $name := last . -}}
{{- $memo := printf "_credential.%s" $name -}}
{{- if not (hasKey $.Values $memo) -}}
  {{- $secret := include "covey.credential.secret" . -}}
  {{- $key := include "covey.credential.key" . -}}
  {{- $stored := lookup "v1" "Secret" $.Release.Namespace $secret -}}
  {{- $value := dig "data" $key "" $stored | b64dec -}}
  {{- if and (not $value) (include "covey.credential.generated" .) -}}
    {{- $value = randAlpha 48 -}}
  {{- else if and $stored (not $value) -}}
    {{- fail (printf "credentials.%s: the Secret %s has no key %s; add it, or set credentials.%s.key" $name $secret $key $name) -}}
  {{- end -}}
  {{- /* Kubernetes pastes a password into a URL as it is. Only an external server's is decoded. */ -}}
  {{- if and $value (hasSuffix "Password" $name) -}}
    {{- $bundled := include "covey.runs" (list $ (regexFind "^(redis|nats)" $name)) -}}
    {{- if not (regexMatch (empty $bundled | ternary "^([\\w.~-]|%[[:xdigit:]]{2})+$" "^[\\w.~-]+$") $value) -}}
      {{- fail (printf "credentials.%s: %s in the Secret %s goes into a URL, so use only letters, digits and ._~- with no newline%s" $name $key $secret (empty $bundled | ternary ", and percent-encode the rest" "")) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $.Values $memo $value -}}
{{- end -}}
{{- get $.Values $memo -}}
{{- end -}}

{{/* Not empty if the cluster has a value for it. */}}
{{- define "covey.credential.stored" -}}
{{- $stored := lookup "v1" "Secret" (first .).Release.Namespace (include "covey.credential.secret" .) -}}
{{- if dig "data" (include "covey.credential.key" .) "" $stored }}true{{ end -}}
{{- end -}}

{{/* (list $ (dict VARIABLE NAME ...)) */}}
{{- define "covey.credential.env" -}}
{{- $root := first . -}}
{{- range $variable, $name := last . }}
- name: {{ $variable }}
  valueFrom: {{ include "covey.credential.ref" (list $root $name) }}
{{- end }}
{{- end -}}

{{/* (list $ (dict VARIABLE NAME ...) TEXT...): changes when a pod must restart to read them again. */}}
{{- define "covey.checksum" -}}
{{- $root := first . -}}
{{- $inputs := slice . 2 -}}
{{- range $_, $name := index . 1 -}}
{{- $inputs = append $inputs (include "covey.credential.value" (list $root $name)) -}}
{{- end -}}
{{- toJson $inputs | sha256sum -}}
{{- end -}}
