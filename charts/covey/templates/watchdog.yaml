{{- /* Stops `fence` tasks on time while the agent's pod is down or gone. */ -}}
{{- if .Values.agent.enabled -}}
{{- $watchdog := list . "watchdog" -}}
{{- $values := .Values.agent -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "covey.metadata" $watchdog | nindent 2 }}
spec:
  # A node always has a watchdog, even if the new image cannot be pulled.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "covey.selector" $watchdog | nindent 6 }}
  template:
    metadata:
      {{- include "covey.podMetadata" (append $watchdog "none") | nindent 6 }}
    spec:
      {{- include "covey.pod" (list . $values 0) | nindent 6 }}
      # If no new watchdog takes over, this one stays until the last lease has run out.
      terminationGracePeriodSeconds: 3600
      containers:
        - name: watchdog
          {{- include "covey.container" (list . .Values.image (dict "requests" (dict "cpu" "10m" "memory" "48Mi")) "DAC_OVERRIDE") | nindent 10 }}
          command: [/opt/covey/bin/python, -m, covey.agent.standing_watchdog]
          args: [{{ quote $values.directory }}, {{ include "covey.engineSocket" . | quote }}]
          volumeMounts:
            {{- include "covey.node.mounts" . | nindent 12 }}
      volumes:
        {{- include "covey.node.volumes" . | nindent 8 }}
{{- end }}
