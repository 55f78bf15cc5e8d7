{{- define "covey.natsConfig" -}}
port: 4222
http_port: 8222
jetstream {store_dir: "/data"}
{{- if .Values.tls.nats.enabled }}
tls {
  cert_file: "/etc/covey/tls/tls.crt"
  key_file: "/etc/covey/tls/tls.key"
  timeout: 10
}
{{- end }}
include "../users/users.conf"
{{- end -}}

{{- $nats := list . "nats" -}}
{{- if include "covey.runs" $nats -}}
{{- $config := include "covey.natsConfig" . -}}
{{- $credentials := dict -}}
{{- range list "control" "agent" "subscriber" "peer" -}}
  {{- $_ := set $credentials (printf "NATS_%s_PASSWORD" (upper .)) (printf "nats%sPassword" (title .)) -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "covey.metadata" $nats | nindent 2 }}
data:
  nats.conf: |
    {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "covey.metadata" $nats | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "covey.name" $nats }}
  # Otherwise a pod that never became ready, as with a wrong image, would block the upgrade that fixes it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "covey.selector" $nats | nindent 6 }}
  template:
    metadata:
      {{- include "covey.podMetadata" (append $nats (include "covey.checksum" (list . $credentials $config (include "covey.tls.certificate" $nats)))) | nindent 6 }}
    spec:
      {{- include "covey.pod" (list . .Values.nats 10001) | nindent 6 }}
      initContainers:
        - name: users
          {{- include "covey.container" (list . .Values.image .Values.nats.resources) | nindent 10 }}
          command: [sh, -ec, 'covey nats-config --region "$COVEY_REGION" > /etc/covey/users/users.conf']
          env:
            - {name: COVEY_REGION, value: {{ quote .Values.region }}}
          volumeMounts:
            - {name: users, mountPath: /etc/covey/users}
      containers:
        - name: nats
          {{- include "covey.container" (list . .Values.nats.image .Values.nats.resources) | nindent 10 }}
          args: [--config, /etc/covey/config/nats.conf]
          env:
            {{- include "covey.credential.env" (list . $credentials) | trim | nindent 12 }}
            # NATS parses a variable's value, and without quotes would take 12e4 for a number.
            {{- range $variable, $_ := $credentials }}
            - {name: COVEY_{{ $variable }}, value: '"$({{ $variable }})"'}
            {{- end }}
          ports:
            - {name: nats, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          # Agents need NATS even while the event stream is unhealthy, so these probes do not ask /healthz.
          livenessProbe:
            httpGet: {path: /varz, port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /varz, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/covey/config, readOnly: true}
            - {name: users, mountPath: /etc/covey/users, readOnly: true}
            {{- include "covey.tls.mount" $nats | nindent 12 }}
      volumes:
        - {name: config, configMap: {name: {{ include "covey.name" $nats }}}}
        - {name: users, emptyDir: {}}
        {{- include "covey.tls.volume" $nats | nindent 8 }}
  {{- include "covey.claim" .Values.nats.storage | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "covey.metadata" $nats | nindent 2 }}
  annotations: {{ toJson .Values.nats.service.annotations }}
spec:
  type: {{ .Values.nats.service.type }}
  ipFamilyPolicy: {{ .Values.nats.service.ipFamilyPolicy | default "PreferDualStack" }}
  selector:
    {{- include "covey.selector" $nats | nindent 4 }}
  ports:
    - {name: nats, port: {{ .Values.nats.service.port }}, targetPort: nats}
{{- end }}
