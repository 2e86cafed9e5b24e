{{/* The mistakes that values.schema.json cannot put into words. */}}
{{- define "atoll.checks" -}}
{{- $name := include "atoll.name" . }}
{{- if or (gt (len $name) 45) (not (regexMatch "^[a-z][a-z0-9-]*$" $name)) }}
{{- fail (printf "the name %s must begin with a letter, and have at most 45 letters, digits and dashes: set fullnameOverride" $name) }}
{{- end }}

{{- with .Values }}
{{- if not (or .github.existingSecret .gitlab.existingSecret .gitea.existingSecret) }}
{{- fail "Atoll needs a forge: set github.existingSecret, gitlab.existingSecret or gitea.existingSecret to a Secret with the keys token and webhook-secret" }}
{{- end }}
{{- if not .repoAllowlist }}
{{- fail "repoAllowlist is required, such as github.com/ops/*" }}
{{- end }}
{{- if and .gitea.existingSecret (not .gitea.baseUrl) }}
{{- fail "gitea.baseUrl is required: the token is sent there" }}
{{- end }}
{{- if and (not (int .runSlots)) (not (int .workers.replicas)) }}
{{- fail "runSlots is 0 and there are no workers, so nothing would ever run: set workers.replicas" }}
{{- end }}
{{- if and .workers.reserved (not .workers.nodeLabels) }}
{{- fail "workers.reserved needs workers.nodeLabels" }}
{{- end }}
{{- if and .ingress.identity (not .ingress.enabled) }}
{{- fail "ingress.identity needs ingress.enabled" }}
{{- end }}
{{- if and .ingress.enabled (not .ingress.host) }}
{{- fail "ingress.host is required when the Ingress is enabled" }}
{{- end }}

{{- $owned := dict
  "join" "replicas" "bootstrap-expect" "replicas" "never-vote" "workers" "port" "service.port"
  "drain-timeout" "shutdown.drainSeconds" "shutdown-delay" "shutdown.delaySeconds"
  "max-format" "maxFormat" "run-slots" "runSlots" "node-label" "nodeLabels" "node-reserved" "workers.reserved" "repo-allowlist" "repoAllowlist" "repo-config" "repoConfig"
  "identity-issuer" "identity.issuer" "atoll-url" "url" "atlantis-url" "url" "ssl-cert-file" "ingress.tlsSecret" "ssl-key-file" "ingress.tlsSecret"
  "gh-hostname" "github.hostname" "gh-user" "github.user" "gh-app-id" "github.appId" "gh-app-slug" "github.appSlug"
  "gitlab-hostname" "gitlab.hostname" "gitlab-user" "gitlab.user" "gitea-base-url" "gitea.baseUrl" "gitea-user" "gitea.user" }}
{{- range $key, $_ := .config }}
{{- if hasKey $owned $key }}
{{- fail (printf "config.%s cannot be set: use %s" $key (get $owned $key)) }}
{{- else if has $key (list "config" "node-name" "data-dir" "work-dir" "listen-addr" "advertise-addr" "cluster-port") }}
{{- fail (printf "config.%s cannot be set: the chart depends on it" $key) }}
{{- else if regexMatch "-(token|secret|password|key|headers)$" $key }}
{{- fail (printf "config.%s is a secret, and config is a ConfigMap: use an existingSecret, or ATOLL_%s in extraEnv" $key (upper $key | replace "-" "_")) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
