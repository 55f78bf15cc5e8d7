{{- /* Runs dnsmasq and wireguard-go, so that they outlive the agent's pod. */ -}}
{{- if include "covey.mesh" . -}}
{{- $keeper := list . "keeper" -}}
{{- /* dnsmasq gives up root, and wireguard-go makes a link from /dev/net/tun. */ -}}
{{- $container := include "covey.container" (list . .Values.image (dict "requests" (dict "cpu" "10m" "memory" "48Mi")) "KILL" "MKNOD" "NET_ADMIN" "SETGID" "SETUID") | fromYaml -}}
{{- /* Nothing less gives a pod a device that its runtime withholds. */ -}}
{{- if .Values.agent.privilegedKeeper -}}
  {{- $_ := set $container.securityContext "privileged" true -}}
  {{- $_ := set $container.securityContext "allowPrivilegeEscalation" true -}}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "covey.metadata" $keeper | nindent 2 }}
spec:
  # Replacing this pod interrupts its node's names, so an upgrade leaves that to the operator.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels:
      {{- include "covey.selector" $keeper | nindent 6 }}
  template:
    metadata:
      {{- include "covey.podMetadata" (append $keeper "none") | nindent 6 }}
    spec:
      {{- include "covey.pod" (list . .Values.agent 0) | nindent 6 }}
      hostNetwork: true
      hostPID: true
      containers:
        - name: keeper
          {{- toYaml $container | nindent 10 }}
          command: [/opt/covey/bin/python, -m, covey.agent.network.mesh.keeper]
          volumeMounts:
            {{- include "covey.keeper.mounts" . | nindent 12 }}
      volumes:
        {{- include "covey.keeper.volume" . | nindent 8 }}
{{- end }}
