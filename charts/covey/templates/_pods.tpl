{{/*
(list $ COMPONENT CHECKSUM). It has no version label, which would restart Redis with every new chart.
*/}}
{{- define "covey.podMetadata" -}}
{{- $ := first . -}}
labels:
  {{- merge (include "covey.selector" (list $ (index . 1)) | fromYaml) $.Values.podLabels | toYaml | nindent 2 }}
annotations:
  {{- merge (dict "checksum/inputs" (last .)) $.Values.podAnnotations | toYaml | nindent 2 }}
{{- end -}}

{{/* (list $ VALUES UID), where VALUES has the component's nodeSelector, tolerations and affinity. */}}
{{- define "covey.pod" -}}
{{- $ := first . -}}
{{- $uid := last . -}}
automountServiceAccountToken: false
{{- /* They would put variables such as COVEY_API_PORT among the settings. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: {{ ne $uid 0 }}
  runAsUser: {{ $uid }}
  runAsGroup: {{ $uid }}
  fsGroup: {{ $uid }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- range $field, $value := merge (pick (index . 1) "nodeSelector" "tolerations" "affinity") (pick $.Values "imagePullSecrets" "priorityClassName") }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{/* (list $ COMPONENT): a standby is of little use on its leader's node. */}}
{{- define "covey.spread" -}}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "covey.selector" $ | nindent 8 }}
  {{- end }}
{{- end -}}

{{/* (list $ IMAGE RESOURCES CAPABILITY...) */}}
{{- define "covey.container" -}}
{{- $image := index . 1 -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default (first .).Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{ toJson (index . 2) }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
    {{- if gt (len .) 3 }}
    add: {{ slice . 3 | toJson }}
    {{- end }}
{{- end -}}

{{/* (list PORT SCHEME). Only readiness depends on Redis and NATS, so an outage restarts nothing. */}}
{{- define "covey.probes" -}}
{{- $target := printf "port: %s, scheme: %s" (first .) (upper (last .)) -}}
startupProbe:
  httpGet: {path: /healthz, {{ $target }}}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, {{ $target }}}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, {{ $target }}}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end -}}

{{/* (list $ COMPONENT REPLICAS) */}}
{{- define "covey.disruptionBudget" -}}
{{- $ := first . -}}
{{- if and $.Values.podDisruptionBudget.enabled (gt (int (last .)) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "covey.metadata" (initial .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "covey.selector" (initial .) | nindent 6 }}
{{- end }}
{{- end -}}

{{/* (STORAGE) */}}
{{- define "covey.claim" -}}
volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .className }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ quote .size }}}
{{- end -}}

{{/*
The socket's folder is mounted, and not the socket, because a restarted Engine may make a new one.
The Engine mounts tasks' directories by the paths that the agent knows them by.
*/}}
{{- define "covey.node.mounts" -}}
- {name: directory, mountPath: {{ quote .Values.agent.directory }}}
- {name: docker, mountPath: /run/engine, readOnly: true}
{{- end -}}

{{- define "covey.node.volumes" -}}
- {name: directory, hostPath: {path: {{ quote .Values.agent.directory }}, type: DirectoryOrCreate}}
- {name: docker, hostPath: {path: {{ dir .Values.agent.dockerSocket | quote }}, type: Directory}}
{{- end -}}

{{- define "covey.engineSocket" -}}
/run/engine/{{ base .Values.agent.dockerSocket }}
{{- end -}}

{{/* Not empty if the agents may join the mesh. */}}
{{- define "covey.mesh" -}}
{{- if and .Values.agent.enabled (ne (toString .Values.agent.network) "engine") }}true{{ end -}}
{{- end -}}

{{/* What the agent and the keeper share: the daemons' files, and wireguard-go's socket. */}}
{{- define "covey.keeper.mounts" -}}
- {name: run, mountPath: /run/covey}
- {name: run, mountPath: /run/wireguard}
{{- end -}}

{{- define "covey.keeper.volume" -}}
- {name: run, hostPath: {path: /run/covey, type: DirectoryOrCreate}}
{{- end -}}
