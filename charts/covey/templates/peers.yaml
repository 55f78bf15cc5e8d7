{{/* (list $ PEER). Only this pod trusts the peer's authority, and only for the peer's API. */}}
{{- define "covey.joinPod" -}}
{{- $ := first . -}}
{{- $peer := last . -}}
{{- $url := printf "%s://%s:%d" (include "covey.apiScheme" $) (include "covey.host" (list $ "api")) (int $.Values.api.service.port) -}}
{{- $here := dict "url" $url "token" "$(ADMIN_TOKEN)" -}}
{{- if include "covey.trust.on" $ }}{{ $_ := set $here "ca" "/etc/covey/trust/ca.crt" }}{{ end -}}
{{- $there := dict "url" $peer.url "token" "$(PEER_TOKEN)" -}}
{{- if $peer.ca }}{{ $_ := set $there "ca" "/tmp/peer.crt" }}{{ end -}}
{{- /* The peer must be told again when anything in this region's invitation changes. */ -}}
{{- $checksum := include "covey.checksum" (list $ (dict "peer" "natsPeerPassword") $.Values.nats.publicUrls (include "covey.trust.bundle" $)) -}}
metadata:
  {{- include "covey.podMetadata" (list $ "join" $checksum) | nindent 2 }}
spec:
  {{- include "covey.pod" (list $ $.Values.api 10001) | nindent 2 }}
  restartPolicy: OnFailure
  containers:
    - name: join
      {{- include "covey.container" (list $ $.Values.image $.Values.controllers.resources) | nindent 6 }}
      command:
        - sh
        - -ec
        - |
          printf %s "$CLIENT_FILE" > "$COVEY_CONFIG"
          printf %s "$PEER_CA" > /tmp/peer.crt
          exec covey region add {{ $peer.name }} --region {{ $.Values.region }}
      env:
        {{- include "covey.credential.env" (list $ (dict "ADMIN_TOKEN" "adminToken")) | trim | nindent 8 }}
        - name: PEER_TOKEN
          valueFrom: {secretKeyRef: {name: {{ quote $peer.token.existingSecret }}, key: {{ $peer.token.key | default "admin-token" | quote }}}}
        - {name: PEER_CA, value: {{ $peer.ca | default "" | quote }}}
        - {name: CLIENT_FILE, value: {{ dict "regions" (dict $.Values.region $here $peer.name $there) | toJson | quote }}}
        - {name: COVEY_CONFIG, value: /tmp/client.yaml}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- include "covey.trust.mount" $ | nindent 8 }}
  volumes:
    - {name: tmp, emptyDir: {medium: Memory}}
    {{- include "covey.trust.volume" $ | nindent 4 }}
{{- end -}}

{{- /* This is not a hook, so that an unreachable peer fails no upgrade. A Job is immutable, so each change gets a new name. */ -}}
{{- range .Values.peers }}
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
