{{/* The pod of a voter or a worker. Takes root, role (its values), votes, selector and account. */}}
{{- define "atoll.pod" -}}
{{- $all := .root.Values }}
{{- $name := include "atoll.name" .root }}
{{- $stop := ternary (dict "drainSeconds" 45 "interruptSeconds" 60 "delaySeconds" 5) $all.shutdown .role.spot }}
{{- $own := ternary (dict) .role .votes -}}
metadata:
  labels:
    {{- merge (fromYaml .selector) .role.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "checksum/config" (include "atoll.files" .root | sha256sum)) .role.podAnnotations | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ .account | quote }}
  terminationGracePeriodSeconds: {{ add $stop.drainSeconds $stop.interruptSeconds $stop.delaySeconds }}
  {{- include "atoll.podBasics" . | nindent 2 }}
  {{- include "atoll.spread" . | nindent 2 }}
  {{- if or .votes $all.initContainers }}
  initContainers:
    {{- if .votes }}
    # A shrink leaves the volume behind, and a removed node can join again only empty.
    - name: forget-removed
      {{- include "atoll.containerBasics" .root | nindent 6 }}
      workingDir: /var/lib/atoll
      command:
        - /bin/sh
        - -c
        - |
          {{- .root.Files.Get "files/forget-removed.sh" | trim | nindent 10 }}
      resources:
        {{- include "atoll.resources" .role | nindent 8 }}
      volumeMounts:
        - {name: data, mountPath: /var/lib/atoll}
    {{- end }}
    {{- with $all.initContainers }}
    {{- range . }}
    {{- $defaults := dict "image" (include "atoll.image" $.root) "securityContext" $all.securityContext }}
    {{- range $key, $value := . }}{{ $_ := set $defaults $key $value }}{{ end }}
    {{- list $defaults | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
  {{- end }}
  containers:
    - name: atoll
      {{- include "atoll.containerBasics" .root | nindent 6 }}
      args:
        - server
        - --config=/etc/atoll/config.yaml
        - --node-name=$(POD_NAME)
        - --advertise-addr=$(POD_IP)
        - --data-dir=/var/lib/atoll/data
        - --work-dir=/var/lib/atoll/work
        - --drain-timeout={{ int $stop.drainSeconds }}s
        - --shutdown-delay={{ int $stop.delaySeconds }}s
        - --run-slots={{ int .role.runSlots }}
        {{- range $key, $value := .role.nodeLabels }}
        - {{ printf "--node-label=%s=%s" $key $value | quote }}
        {{- end }}
        {{- if .role.reserved }}
        - --node-reserved
        {{- end }}
        {{- if not .votes }}
        - --never-vote
        {{- end }}
      env:
        - name: POD_NAME
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        - name: ATOLL_JOIN
          valueFrom:
            configMapKeyRef: {name: {{ $name }}-size, key: join}
        {{- if .votes }}
        - name: ATOLL_BOOTSTRAP_EXPECT
          valueFrom:
            configMapKeyRef: {name: {{ $name }}-size, key: replicas}
        {{- end }}
        {{- with int $all.maxFormat }}
        {{- /* Not a flag, which an older image would refuse after a rollback. */}}
        - {name: ATOLL_MAX_FORMAT, value: {{ quote . }}}
        {{- end }}
        {{- include "atoll.secretEnv" .root | trim | nindent 8 }}
        {{- with concat $all.extraEnv ($own.extraEnv | default list) }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with concat $all.extraEnvFrom ($own.extraEnvFrom | default list) }}
      envFrom:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      ports:
        - {name: http, containerPort: 4141}
        - {name: peer, containerPort: 4142}
        - {name: gossip, containerPort: 4142, protocol: UDP}
      {{- /* /healthz needs no quorum, so a pod that waits for its peers is not killed. */}}
      {{- /* With podManagementPolicy Parallel, an upgrade may ignore minReadySeconds, but never readiness. */}}
      {{- $probes := mergeOverwrite (dict "readiness" (dict "initialDelaySeconds" $all.minReadySeconds)) $all.probes }}
      {{- range $probe, $path := dict "startup" "/healthz" "liveness" "/healthz" "readiness" "/readyz" }}
      {{ $probe }}Probe:
        httpGet: {path: {{ $path }}, port: http}
        {{- get $probes $probe | toYaml | nindent 8 }}
      {{- end }}
      resources:
        {{- include "atoll.resources" .role | nindent 8 }}
      volumeMounts:
        - {name: data, mountPath: /var/lib/atoll}
        - {name: config, mountPath: /etc/atoll, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- with concat $all.extraVolumeMounts ($own.extraVolumeMounts | default list) }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: config
      configMap: {name: {{ $name }}}
    - name: tmp
      emptyDir: {}
    {{- if not .votes }}
    - name: data
      emptyDir: {}
    {{- end }}
    {{- with concat $all.extraVolumes ($own.extraVolumes | default list) }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/* Takes a role's values. Kubernetes makes a memory limit the request, if there is no other. */}}
{{- define "atoll.resources" -}}
{{- $resources := deepCopy (.resources | default dict) }}
{{- if not (or (dig "requests" "memory" "" $resources) (dig "limits" "memory" "" $resources)) }}
{{- $resources = merge $resources (dict "requests" (dict "memory" (printf "%dMi" (add 256 (mul 1024 .runSlots))))) }}
{{- end }}
{{- toYaml $resources }}
{{- end }}

{{/* What the Jobs' pods have too. Takes root and role. */}}
{{- define "atoll.podBasics" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  {{- toYaml .root.Values.podSecurityContext | nindent 2 }}
{{- range $key, $value := merge (pick .role "nodeSelector" "tolerations" "priorityClassName") (pick .root.Values "imagePullSecrets") }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "atoll.containerBasics" -}}
image: {{ include "atoll.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
{{- end }}

{{/* Hosts are spread by anti-affinity, which also works where nodes have no zone. */}}
{{- define "atoll.spread" -}}
{{- $pods := dict "matchLabels" (fromYaml .selector) }}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $pods }}
{{- $apart := dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "podAffinityTerm" $term)) }}
{{- if eq .role.spread.hosts "required" }}
{{- $apart = dict "requiredDuringSchedulingIgnoredDuringExecution" (list $term) }}
{{- end -}}
affinity:
  {{- mergeOverwrite (dict "podAntiAffinity" $apart) .role.affinity | toYaml | nindent 2 }}
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: {{ eq .role.spread.zones "required" | ternary "DoNotSchedule" "ScheduleAnyway" }}
    labelSelector:
      {{- toYaml $pods | nindent 6 }}
{{- end }}
