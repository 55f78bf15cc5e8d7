{{- /*
A node may read the whole of any Secret that one of its pods uses, so each credential has its own.
They outlive the release, as the volumes do, which are of no use without them.
*/ -}}
{{- range $name, $_ := .Values.credentials }}
{{- if include "covey.credential.generated" (list $ $name) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "covey.metadata" (list $ (kebabcase $name) "credentials") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
data:
  {{ kebabcase $name }}: {{ include "covey.credential.value" (list $ $name) | b64enc | quote }}
{{- end }}
{{- end }}
{{- if and (include "covey.tls.anyGenerated" .) (not .Values.tls.ca.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "covey.metadata" (list . "ca-tls" "credentials") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
type: kubernetes.io/tls
data: {{ include "covey.tls.ca" . }}
{{- end }}
{{- range $server := list "api" "redis" "nats" }}
{{- if include "covey.tls.generated" (list $ $server) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "covey.metadata" (list $ (printf "%s-tls" $server) $server) | nindent 2 }}
  annotations: {checksum/issued-for: {{ include "covey.tls.issuedFor" (list $ $server) | quote }}}
type: kubernetes.io/tls
data: {{ include "covey.tls.certificate" (list $ $server) }}
{{- end }}
{{- end }}
{{- if and (include "covey.trust.on" .) (not .Values.tls.trust.existingSecret) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "covey.metadata" (list . "trust") | nindent 2 }}
data:
  ca.crt: {{ include "covey.trust.bundle" . | quote }}
{{- end }}
