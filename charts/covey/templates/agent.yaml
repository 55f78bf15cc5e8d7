{{- if .Values.agent.enabled -}}
{{- $agent := list . "agent" -}}
{{- $values := .Values.agent -}}
{{- $credentials := dict "NATS_AGENT_PASSWORD" "natsAgentPassword" -}}
{{- $mesh := include "covey.mesh" . -}}
{{- /* The agent changes the owner of tasks' files, and deletes what tasks leave. */ -}}
{{- $capabilities := list "CHOWN" "DAC_OVERRIDE" "FOWNER" "NET_BIND_SERVICE" -}}
{{- if $mesh -}}
  {{- /* It also sets up links and rules, pings peers, enters tasks' network namespaces and signals dnsmasq. */ -}}
  {{- $capabilities = concat $capabilities (list "NET_ADMIN" "NET_RAW" "SYS_ADMIN" "SYS_PTRACE" "KILL") -}}
{{- end -}}
{{- $container := include "covey.container" (concat (list . .Values.image $values.resources) $capabilities) | fromYaml -}}
{{- $metadata := include "covey.podMetadata" (append $agent (include "covey.checksum" (list . $credentials (include "covey.trust.bundle" .)))) | fromYaml -}}
{{- /* The runtime's AppArmor profile forbids writing sysctls. */ -}}
{{- if and $mesh (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) -}}
  {{- $_ := set $container.securityContext "appArmorProfile" (dict "type" "Unconfined") -}}
{{- else if $mesh -}}
  {{- $_ := set $metadata.annotations "container.apparmor.security.beta.kubernetes.io/agent" "unconfined" -}}
{{- end -}}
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
      {{- toYaml $metadata | nindent 6 }}
    spec:
      {{- include "covey.pod" (list . $values 0) | nindent 6 }}
      # Tasks' ports are the node's, and the agent probes and checks them.
      hostNetwork: true
      {{- if $mesh }}
      hostPID: true
      {{- end }}
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: agent
          {{- toYaml $container | nindent 10 }}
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
            {{- range $variable, $value := dict "NETWORK" $values.network "NETWORK_MTU" $values.networkMtu "ALLOW" (join "," $values.allow) "NODE_LABELS" (join "," $labels) "NODE_CPU" $values.capacity.cpu "NODE_MEMORY" $values.capacity.memory "NODE_DISK" $values.capacity.disk }}
            {{- if $value }}
            - {name: COVEY_{{ $variable }}, value: {{ quote $value }}}
            {{- end }}
            {{- end }}
            {{- if $mesh }}
            # The lock that the Engine's iptables takes.
            - {name: XTABLES_LOCKFILE, value: /proc/1/root/run/xtables.lock}
            {{- end }}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $values.metricsPort }}}
          {{- include "covey.probes" (list "metrics" "http") | nindent 10 }}
          volumeMounts:
            {{- include "covey.node.mounts" . | nindent 12 }}
            {{- if $mesh }}{{ include "covey.keeper.mounts" . | nindent 12 }}{{ end }}
            {{- include "covey.trust.mount" . | nindent 12 }}
      volumes:
        {{- include "covey.node.volumes" . | nindent 8 }}
        {{- if $mesh }}{{ include "covey.keeper.volume" . | nindent 8 }}{{ end }}
        {{- include "covey.trust.volume" . | nindent 8 }}
{{- end }}
