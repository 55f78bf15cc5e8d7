{{- if .Values.agent.enabled -}}
{{- $agent := list . "agent" -}}
{{- $values := .Values.agent -}}
{{- $credentials := dict "NATS_AGENT_PASSWORD" "natsAgentPassword" -}}
{{- $labels := list -}}
{{- range $key, $value := $values.labels }}{{ $labels = append $labels (printf "%s=%s" $key $value) }}{{ end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "covey.metadata" $agent | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "covey.selector" $agent | nindent 6 }}
  template:
    metadata:
      {{- include "covey.podMetadata" (append $agent (include "covey.checksum" (list . $credentials (include "covey.trust.bundle" .)))) | nindent 6 }}
    spec:
      {{- include "covey.pod" (list . $values 0) | nindent 6 }}
      # Tasks' ports are the node's, and the agent probes and checks them.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: agent
          {{- /* The agent changes the owner of tasks' files, and deletes what tasks leave. */}}
          {{- include "covey.container" (list . .Values.image $values.resources "CHOWN" "DAC_OVERRIDE" "FOWNER") | nindent 10 }}
          args: [agent]
          env:
            {{- include "covey.credential.env" (list . $credentials) | trim | nindent 12 }}
            {{- include "covey.processEnv" . | nindent 12 }}
            - {name: COVEY_NATS_URL, value: {{ include "covey.natsUrl" (list . "agent" list) | quote }}}
            {{- if not $values.joinToken.existingSecret }}
            - {name: COVEY_FETCH_JOIN_TOKEN, value: "true"}
            {{- else }}
            - name: COVEY_JOIN_TOKEN
              valueFrom: {secretKeyRef: {name: {{ quote $values.joinToken.existingSecret }}, key: {{ quote $values.joinToken.key }}}}
            {{- end }}
            - {name: COVEY_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: COVEY_NODE_ADDRESS, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: COVEY_METRICS_LISTEN, value: "$(COVEY_NODE_ADDRESS):{{ $values.metricsPort }}"}
            - {name: COVEY_AGENT_DIR, value: {{ quote $values.directory }}}
            - {name: COVEY_DOCKER_SOCKET, value: {{ include "covey.engineSocket" . | quote }}}
            {{- range $variable, $value := dict "ALLOW" (join "," $values.allow) "NODE_LABELS" (join "," $labels) "NODE_CPU" $values.capacity.cpu "NODE_MEMORY" $values.capacity.memory "NODE_DISK" $values.capacity.disk }}
            {{- if $value }}
            - {name: COVEY_{{ $variable }}, value: {{ quote $value }}}
            {{- end }}
            {{- end }}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $values.metricsPort }}}
          {{- include "covey.probes" (list "metrics" "http") | nindent 10 }}
          volumeMounts:
            {{- include "covey.node.mounts" . | nindent 12 }}
            {{- include "covey.trust.mount" . | nindent 12 }}
      volumes:
        {{- include "covey.node.volumes" . | nindent 8 }}
        {{- include "covey.trust.volume" . | nindent 8 }}
{{- end }}
