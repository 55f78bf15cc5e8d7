{{/*
(list $ SUFFIX). Credentials outlive the release, as do the volumes that need them. No label holds a
version: once kubectl has put a saved copy back, Helm may no longer change its fields. Ends inside
`annotations`.
*/}}
{{- define "covey.keptMetadata" -}}
{{- $ := first . -}}
name: {{ include "covey.name" . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "covey.selector" (list $ "credentials") | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
annotations:
  helm.sh/resource-policy: keep
{{- end -}}

{{- /*
A node may read the whole of any Secret that one of its pods uses, so each credential has its own.
A hook makes it when it is missing. If it were part of the release, `helm rollback` would undo a rotation.
*/ -}}
{{- range $name, $_ := .Values.credentials }}
{{- if and (include "covey.credential.generated" (list $ $name)) (not (include "covey.credential.stored" (list $ $name))) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "covey.keptMetadata" (list $ (kebabcase $name)) | nindent 2 }}
    helm.sh/hook: pre-install,pre-upgrade
data:
  {{ kebabcase $name }}: {{ include "covey.credential.value" (list $ $name) | b64enc | quote }}
{{- end }}
{{- end }}
{{- if and (include "covey.tls.anyGenerated" .) (not .Values.tls.ca.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "covey.keptMetadata" (list . "ca-tls") | nindent 2 }}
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
