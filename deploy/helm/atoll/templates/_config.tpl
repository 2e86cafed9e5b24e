{{/* The files in /etc/atoll. A change to them restarts the pods. */}}
{{- define "atoll.files" -}}
{{- with .Values }}
{{- $flags := dict "repo-allowlist" .repoAllowlist }}
{{- if .url }}
{{- $_ := set $flags "atoll-url" .url }}
{{- else if and .ingress.enabled (not .ingress.eventsOnly) }}
{{- $_ := set $flags "atoll-url" (printf "%s://%s" (empty .ingress.tlsSecret | ternary "http" "https") .ingress.host) }}
{{- end }}
{{- if .identity.issuer }}
{{- $_ := set $flags "identity-issuer" .identity.issuer }}
{{- else if .ingress.identity }}
{{- $_ := set $flags "identity-issuer" (printf "https://%s" .ingress.host) }}
{{- end }}
{{- $forges := dict }}
{{- if .github.existingSecret }}
{{- $_ := merge $forges (dict "gh-hostname" .github.hostname "gh-user" .github.user "gh-app-id" (int64 .github.appId) "gh-app-slug" .github.appSlug) }}
{{- end }}
{{- if .gitlab.existingSecret }}
{{- $_ := merge $forges (dict "gitlab-hostname" .gitlab.hostname "gitlab-user" .gitlab.user) }}
{{- end }}
{{- if .gitea.existingSecret }}
{{- $_ := merge $forges (dict "gitea-base-url" .gitea.baseUrl "gitea-user" .gitea.user) }}
{{- end }}
{{- range $flag, $value := $forges }}
{{- if $value }}{{ $_ := set $flags $flag $value }}{{ end }}
{{- end }}
{{- range $flag, $value := .config }}
{{- $_ := set $flags $flag $value }}
{{- end }}
{{- if .repoConfig }}
{{- $_ := set $flags "repo-config" "/etc/atoll/repos.yaml" }}
{{- end -}}
config.yaml: |
  {{- toYaml $flags | nindent 2 }}
{{- with .repoConfig }}
repos.yaml: |
  {{- kindIs "string" . | ternary . (toYaml .) | trimSuffix "\n" | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* Secrets are variables, which the server hides from runs. A run could read a file. */}}
{{- define "atoll.secretEnv" -}}
{{- $cluster := include "atoll.clusterSecret" . }}
{{- $secrets := list (list "CLUSTER_KEY" $cluster "cluster-key") (list "API_SECRET" $cluster "api-secret") }}
{{- range $prefix, $forge := dict "GH" .Values.github "GITLAB" .Values.gitlab "GITEA" .Values.gitea }}
{{- with $forge.existingSecret }}
{{- $credential := int64 $forge.appId | empty | ternary "token" "app-key" }}
{{- $secrets = append $secrets (list (printf "%s_%s" $prefix (upper $credential | replace "-" "_")) . $credential) }}
{{- $secrets = append $secrets (list (printf "%s_WEBHOOK_SECRET" $prefix) . "webhook-secret") }}
{{- end }}
{{- end }}
{{- range $secrets }}
- name: ATOLL_{{ index . 0 }}
  valueFrom:
    secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 }}}
{{- end }}
{{- end }}
