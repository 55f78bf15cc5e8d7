{{- define "covey.joinPod" -}}
{{- $ := first . -}}
{{- $peer := last . -}}
{{- $credentials := dict "COVEY_TOKEN" "adminToken" -}}
{{- /* The peer must be told again when this region's address or password for it changes. */ -}}
{{- $checksum := include "covey.checksum" (list $ (dict "peer" "natsPeerPassword") $.Values.nats.publicUrls (include "covey.trust.bundle" $)) -}}
metadata:
  {{- include "covey.podMetadata" (list $ "join" $checksum) | nindent 2 }}
spec:
  {{- include "covey.pod" (list $ $.Values.api 10001) | nindent 2 }}
  restartPolicy: OnFailure
  containers:
    - name: join
      {{- include "covey.container" (list $ $.Values.image $.Values.controllers.resources) | nindent 6 }}
      args: [region, add, {{ quote $peer.name }}, --url, {{ quote $peer.url }}]
      env:
        {{- include "covey.credential.env" (list $ $credentials) | trim | nindent 8 }}
        {{- include "covey.trust.env" $ | nindent 8 }}
        - {name: COVEY_URL, value: "{{ include "covey.apiScheme" $ }}://{{ include "covey.host" (list $ "api") }}:{{ $.Values.api.service.port }}"}
        - name: COVEY_PEER_TOKEN
          valueFrom: {secretKeyRef: {name: {{ quote $peer.token.existingSecret }}, key: {{ $peer.token.key | default "admin-token" | quote }}}}
      volumeMounts:
        {{- include "covey.trust.mount" $ | nindent 8 }}
  volumes:
    {{- include "covey.trust.volume" $ | nindent 4 }}
{{- end -}}

{{- /* Not a hook, so that a peer that is away fails no upgrade. A Job cannot change, so its name does. */ -}}
{{- range .Values.peers }}
{{- if .url }}
{{- $pod := include "covey.joinPod" (list $ .) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "covey.metadata" (list $ (printf "join-%s-%s" (trunc 9 .name) (sha256sum $pod | trunc 8)) "join") | nindent 2 }}
spec:
  backoffLimit: 100
  template:
    {{- $pod | nindent 4 }}
{{- end }}
{{- end }}
