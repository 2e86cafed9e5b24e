# docs/kubernetes.md explains these. A forge and repoAllowlist are required.

# The number of voters: 1, 3 or 5. Change it with helm upgrade.
replicas: 3

# No image is published: docs/install.md says how to build one.
image:
  repository: atoll
  tag: "" # the chart's appVersion
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Set this to the cluster's present format to keep a rollback possible after an
# upgrade: docs/upgrading.md. 0 offers the newest format that the image has.
maxFormat: 0

# The prefix of every name. Default: the release's name, with -atoll unless it has that word.
fullnameOverride: ""

# Rules such as github.com/ops/*, with commas.
repoAllowlist: ""
# The base of links in comments. Default: the Ingress's host, if that exposes the web UI.
url: ""

identity:
  # The public URL under which Atoll signs a token for each run. Default: the
  # Ingress's host if ingress.identity is set, and otherwise no tokens.
  issuer: ""

# A forge is on when it has an existingSecret, with the keys token and webhook-secret.
github:
  existingSecret: ""
  hostname: github.com
  user: ""
  # For an App, the Secret has app-key in place of token.
  appId: 0
  appSlug: ""
gitlab:
  existingSecret: ""
  hostname: gitlab.com
  user: ""
gitea:
  existingSecret: ""
  baseUrl: ""
  user: ""

# A Secret with the keys cluster-key and api-secret. Default: one that is generated once.
# Name one if the chart is rendered without a cluster, as by helm template or Argo CD.
cluster:
  existingSecret: ""

# Any other flag of atoll server, without its dashes. Secrets go in extraEnv.
config:
  default-tf-distribution: opentofu
# The content of repos.yaml, as YAML or as text.
repoConfig: ""

# Runs at once in each voter's pod. With 0, only workers execute.
runSlots: 4
# For node_selector in repos.yaml.
nodeLabels: {}

# A pod's grace period is the sum of these.
shutdown:
  # For applies to finish.
  drainSeconds: 3600
  # For an apply that is then interrupted to save its state.
  interruptSeconds: 300
  # For load balancers to notice, before the port closes.
  delaySeconds: 5
# Replaces those with 45, 60 and 5, which fit a notice of two minutes.
spot: false

persistence:
  size: 20Gi
  storageClass: "" # the cluster's default

serviceAccount:
  create: true
  name: ""
  # For a cloud identity, such as eks.amazonaws.com/role-arn.
  annotations: {}

# A memory limit ends a pod's applies when it is reached, so there is none.
# Unless memory is given here, the request is 256Mi, and 1Gi for each run slot.
resources:
  requests:
    cpu: 250m

# "required" leaves a pod Pending rather than crowd a host or a zone.
spread:
  hosts: preferred
  zones: preferred
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
# These keep node autoscalers from evicting a pod, since they may not wait for its applies.
podAnnotations:
  cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
  karpenter.sh/do-not-disrupt: "true"

# These go to voters and workers alike.
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
initContainers: []
# The least time between the restarts of two pods in an upgrade.
minReadySeconds: 15
probes:
  startup: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 300}
  # Slow on purpose: a kill ends the pod's applies.
  liveness: {periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 30}
  readiness: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 2}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# Nodes that take runs, never vote, and have no persistent volume.
# They inherit none of the voters' values that are repeated here.
workers:
  replicas: 0
  maxUnavailable: 1
  runSlots: 4
  nodeLabels: {}
  # Take only runs whose selector names one of these labels.
  reserved: false
  spot: false
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  resources:
    requests:
      cpu: 250m
  spread:
    hosts: preferred
    zones: preferred
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    karpenter.sh/do-not-disrupt: "true"
  # In addition to those above, and for workers alone.
  extraEnv: []
  extraEnvFrom: []
  extraVolumes: []
  extraVolumeMounts: []

# The Jobs that guard an upgrade, and tell the cluster of a change of replicas. They are scheduled as voters are.
resize:
  enabled: true
  podLabels: {}
  podAnnotations: {}

service:
  type: ClusterIP
  port: 4141
  annotations: {}

ingress:
  enabled: false
  host: ""
  className: ""
  # The name of a Secret with the host's certificate.
  tlsSecret: ""
  # false also exposes the web UI, the API and /metrics.
  eventsOnly: true
  # Also expose the two public documents with which a cloud verifies tokens.
  identity: false
  annotations: {}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the HTTP port. Default: anyone.
  httpFrom: []

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
