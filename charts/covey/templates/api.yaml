{{- $api := list . "api" -}}
{{- $scheme := include "covey.apiScheme" . -}}
{{- $credentials := include "covey.controlCredentials" . | fromJson -}}
{{- $credentials = merge $credentials (dict "COVEY_ADMIN_TOKEN" "adminToken" "COVEY_SECRETS_KEY" "secretsKey" "NATS_AGENT_PASSWORD" "natsAgentPassword") -}}
{{- if .Values.nats.publicUrls }}{{ $_ := set $credentials "NATS_PEER_PASSWORD" "natsPeerPassword" }}{{ end -}}
{{- $checksum := include "covey.checksum" (list . $credentials (include "covey.trust.bundle" .) (include "covey.tls.certificate" $api)) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "covey.metadata" $api | nindent 2 }}
spec:
  replicas: {{ .Values.api.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "covey.selector" $api | nindent 6 }}
  template:
    metadata:
      {{- include "covey.podMetadata" (append $api $checksum) | nindent 6 }}
    spec:
      {{- include "covey.pod" (list . .Values.api 10001) | nindent 6 }}
      {{- include "covey.spread" $api | nindent 6 }}
      containers:
        - name: api
          {{- include "covey.container" (list . .Values.image .Values.api.resources) | nindent 10 }}
          args: [api]
          env:
            {{- include "covey.credential.env" (list . $credentials) | trim | nindent 12 }}
            {{- include "covey.controlEnv" . | nindent 12 }}
            - {name: COVEY_LISTEN, value: "[::]:7700"}
            - {name: COVEY_AGENT_URL, value: {{ include "covey.natsUrl" (list . "agent" .Values.nats.publicUrls) | quote }}}
            {{- with .Values.nats.publicUrls }}
            - {name: COVEY_PEER_URL, value: {{ include "covey.natsUrl" (list $ "peer" .) | quote }}}
            {{- end }}
            {{- if .Values.tls.api.enabled }}
            - {name: COVEY_TLS_CERT, value: /etc/covey/tls/tls.crt}
            - {name: COVEY_TLS_KEY, value: /etc/covey/tls/tls.key}
            {{- else }}
            - {name: COVEY_ALLOW_PLAIN_HTTP, value: "true"}
            {{- end }}
            {{- range .Values.api.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: {{ $scheme }}, containerPort: 7700}
          {{- include "covey.probes" (list $scheme $scheme) | nindent 10 }}
          # Kubernetes may send it requests for a moment after it has begun to stop the pod.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- include "covey.trust.mount" . | nindent 12 }}
            {{- include "covey.tls.mount" $api | nindent 12 }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- include "covey.trust.volume" . | nindent 8 }}
        {{- include "covey.tls.volume" $api | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "covey.metadata" $api | nindent 2 }}
  annotations: {{ toJson .Values.api.service.annotations }}
spec:
  type: {{ .Values.api.service.type }}
  ipFamilyPolicy: {{ .Values.api.service.ipFamilyPolicy | default "PreferDualStack" }}
  selector:
    {{- include "covey.selector" $api | nindent 4 }}
  ports:
    - {name: {{ $scheme }}, appProtocol: {{ $scheme }}, port: {{ .Values.api.service.port }}, targetPort: {{ $scheme }}}
{{- include "covey.disruptionBudget" (append $api .Values.api.replicas) }}
