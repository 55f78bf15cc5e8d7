{{- define "covey.redisConfig" -}}
{{- if .Values.tls.redis.enabled -}}
port 0
tls-port 6379
tls-cert-file /etc/covey/tls/tls.crt
tls-key-file /etc/covey/tls/tls.key
tls-auth-clients no
{{- else -}}
port 6379
{{- end }}
dir /data
appendonly yes
appendfsync always
save ""
maxmemory-policy noeviction
{{- end -}}

{{- $redis := list . "redis" -}}
{{- if include "covey.runs" $redis -}}
{{- $config := include "covey.redisConfig" . -}}
{{- $credentials := dict "REDISCLI_AUTH" "redisPassword" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "covey.metadata" $redis | nindent 2 }}
data:
  redis.conf: |
    {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "covey.metadata" $redis | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "covey.name" $redis }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "covey.selector" $redis | nindent 6 }}
  template:
    metadata:
      {{- include "covey.podMetadata" (append $redis (include "covey.checksum" (list . $credentials $config (include "covey.tls.certificate" $redis)))) | nindent 6 }}
    spec:
      {{- include "covey.pod" (list . .Values.redis 10001) | nindent 6 }}
      containers:
        - name: redis
          {{- include "covey.container" (list . .Values.redis.image .Values.redis.resources) | nindent 10 }}
          command: [redis-server, /etc/covey/config/redis.conf, --requirepass, $(REDISCLI_AUTH)]
          env:
            {{- include "covey.credential.env" (list . $credentials) | trim | nindent 12 }}
          ports:
            - {name: redis, containerPort: 6379}
          # There is no liveness probe, which could kill it while it loads its data.
          readinessProbe:
            exec:
              command: [redis-cli, -e, {{ if .Values.tls.redis.enabled }}--tls, --insecure, {{ end }}ping]
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/covey/config, readOnly: true}
            {{- include "covey.tls.mount" $redis | nindent 12 }}
      volumes:
        - {name: config, configMap: {name: {{ include "covey.name" $redis }}}}
        {{- include "covey.tls.volume" $redis | nindent 8 }}
  {{- include "covey.claim" .Values.redis.storage | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "covey.metadata" $redis | nindent 2 }}
spec:
  selector:
    {{- include "covey.selector" $redis | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}
