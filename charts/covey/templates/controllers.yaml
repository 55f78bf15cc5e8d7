{{- range $name := include "covey.controllerNames" . | splitList " " }}
{{- $controller := list $ $name }}
{{- $values := deepCopy $.Values.controllers }}
{{- range $field, $value := get $values.overrides $name | default dict }}{{ $_ := set $values $field $value }}{{ end }}
{{- $credentials := include "covey.controlCredentials" $ | fromJson }}
{{- if eq $name "dispatcher" }}{{ $_ := set $credentials "COVEY_SECRETS_KEY" "secretsKey" }}{{ end }}
{{- $checksum := include "covey.checksum" (list $ $credentials (include "covey.trust.bundle" $)) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "covey.metadata" $controller | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "covey.selector" $controller | nindent 6 }}
  template:
    metadata:
      {{- include "covey.podMetadata" (append $controller $checksum) | nindent 6 }}
    spec:
      {{- include "covey.pod" (list $ $values 10001) | nindent 6 }}
      {{- include "covey.spread" $controller | nindent 6 }}
      containers:
        - name: controller
          {{- include "covey.container" (list $ $.Values.image $values.resources) | nindent 10 }}
          args: [controller, {{ $name }}]
          env:
            {{- include "covey.credential.env" (list $ $credentials) | trim | nindent 12 }}
            {{- include "covey.controlEnv" $ | nindent 12 }}
            - {name: COVEY_METRICS_LISTEN, value: "[::]:7701"}
            - {name: COVEY_LEASE, value: {{ quote $values.lease }}}
            - {name: COVEY_NODE_TIMEOUT, value: {{ quote $values.nodeTimeout }}}
            - {name: COVEY_EVENTS_REPLICAS, value: {{ quote $.Values.nats.external.feedReplicas }}}
            {{- if and (eq $name "dispatcher") $.Values.agent.enabled (not $.Values.agent.joinToken.existingSecret) }}
            - {name: COVEY_SHARE_JOIN_TOKEN, value: "true"}
            {{- end }}
            {{- if eq $name "allocator" }}
            {{- $variables := dict "taskRange" "TASK_RANGE" "subnetPrefix" "SUBNET_PREFIX" "serviceRange" "SERVICE_RANGE" "encryption" "NETWORK_ENCRYPTION" "port" "NETWORK_PORT" }}
            {{- range $field, $value := $.Values.network }}
            - {name: COVEY_{{ get $variables $field }}, value: {{ quote $value }}}
            {{- end }}
            {{- end }}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 7701}
          {{- include "covey.probes" (list "metrics" "http") | nindent 10 }}
          volumeMounts:
            {{- include "covey.trust.mount" $ | nindent 12 }}
      volumes:
        {{- include "covey.trust.volume" $ | nindent 8 }}
{{- include "covey.disruptionBudget" (append $controller $values.replicas) }}
{{- end }}
