# `make manifests` renders this from deploy/helm. docs/kubernetes.md says what to edit in a copy.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: atoll
  namespace: "atoll"
  labels:
    app.kubernetes.io/name: atoll
    app.kubernetes.io/instance: "atoll"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: atoll
      app.kubernetes.io/instance: "atoll"
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 4142, protocol: TCP}
        - {port: 4142, protocol: UDP}
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: atoll
              app.kubernetes.io/instance: "atoll"
    - ports:
        - {port: 4141, protocol: TCP}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: atoll
  namespace: "atoll"
  labels:
    app.kubernetes.io/name: atoll
    app.kubernetes.io/instance: "atoll"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: atoll
      app.kubernetes.io/instance: "atoll"
      app.kubernetes.io/component: voter
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "atoll"
  namespace: "atoll"
  labels:
    app.kubernetes.io/name: atoll
    app.kubernetes.io/instance: "atoll"
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: atoll
  namespace: "atoll"
  labels:
    app.kubernetes.io/name: atoll
    app.kubernetes.io/instance: "atoll"
data:
  config.yaml: |
    default-tf-distribution: opentofu
    gh-hostname: github.com
    gh-user: atoll-bot
    repo-allowlist: github.com/example/*
---
# Apart from the pods' template, so that a change of size restarts no pod.
# No second cluster can form: a founder waits until every address has answered that it is empty.
apiVersion: v1
kind: ConfigMap
metadata:
  name: atoll-size
  namespace: "atoll"
  labels:
    app.kubernetes.io/name: atoll
    app.kubernetes.io/instance: "atoll"
data:
  replicas: "3"
  join: atoll-0.atoll-peers:4142,atoll-1.atoll-peers:4142,atoll-2.atoll-peers:4142
---
apiVersion: v1
kind: Service
metadata:
  name: atoll
  namespace: "atoll"
  labels:
    app.kubernetes.io/name: atoll
    app.kubernetes.io/instance: "atoll"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: atoll
    app.kubernetes.io/instance: "atoll"
    app.kubernetes.io/component: voter
  ports:
    - {name: http, port: 4141, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: atoll-peers
  namespace: "atoll"
  labels:
    app.kubernetes.io/name: atoll
    app.kubernetes.io/instance: "atoll"
    app.kubernetes.io/component: peers
spec:
  clusterIP: None
  # No pod is ready before it has found the others.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: atoll
    app.kubernetes.io/instance: "atoll"
  ports:
    - {name: http, port: 4141, targetPort: http}
    - {name: peer, port: 4142, targetPort: peer}
    - {name: gossip, port: 4142, targetPort: gossip, protocol: UDP}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: atoll
  namespace: "atoll"
  labels:
    app.kubernetes.io/name: atoll
    app.kubernetes.io/instance: "atoll"
spec:
  replicas: 3
  serviceName: atoll-peers
  podManagementPolicy: Parallel
  minReadySeconds: 15
  selector:
    matchLabels:
      app.kubernetes.io/name: atoll
      app.kubernetes.io/instance: "atoll"
      app.kubernetes.io/component: voter
  template:
    metadata:
      labels:
        app.kubernetes.io/component: voter
        app.kubernetes.io/instance: atoll
        app.kubernetes.io/name: atoll
      annotations:
        checksum/config: 531635a7bf889254517d9db655a0edde21e486d91e1de79f9567e7f8911d6432
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      serviceAccountName: "atoll"
      terminationGracePeriodSeconds: 3905
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: voter
                  app.kubernetes.io/instance: atoll
                  app.kubernetes.io/name: atoll
              topologyKey: kubernetes.io/hostname
            weight: 100
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: voter
              app.kubernetes.io/instance: atoll
              app.kubernetes.io/name: atoll
      initContainers:
        # A shrink leaves the volume behind, and a removed node can join again only empty.
        - name: forget-removed
          image: "atoll:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          workingDir: /var/lib/atoll
          command:
            - /bin/sh
            - -c
            - |
              set -eu
              if [ -e data/removed ]; then
                echo "This node was removed from the cluster, so it starts again empty."
                aside=removed-data
                if [ -n "$(find data/runs data/spool -type f 2>/dev/null)" ]; then
                  aside=unreported-$(date +%s)
                  echo "It had runs or events that the cluster may not know of. Its data is kept in $PWD/$aside."
                fi
                mv data "$aside"
              fi
              if [ -e removed-data ]; then
                chmod -R u+rwX removed-data
                rm -rf removed-data
              fi
          resources:
            requests:
              cpu: 250m
              memory: 4352Mi
          volumeMounts:
            - {name: data, mountPath: /var/lib/atoll}
      containers:
        - name: atoll
          image: "atoll:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          args:
            - server
            - --config=/etc/atoll/config.yaml
            - --node-name=$(POD_NAME)
            - --advertise-addr=$(POD_IP)
            - --data-dir=/var/lib/atoll/data
            - --work-dir=/var/lib/atoll/work
            - --drain-timeout=3600s
            - --shutdown-delay=5s
            - --run-slots=4
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: ATOLL_JOIN
              valueFrom:
                configMapKeyRef: {name: atoll-size, key: join}
            - name: ATOLL_BOOTSTRAP_EXPECT
              valueFrom:
                configMapKeyRef: {name: atoll-size, key: replicas}
            - name: ATOLL_CLUSTER_KEY
              valueFrom:
                secretKeyRef: {name: "atoll-cluster", key: cluster-key}
            - name: ATOLL_API_SECRET
              valueFrom:
                secretKeyRef: {name: "atoll-cluster", key: api-secret}
            - name: ATOLL_GH_TOKEN
              valueFrom:
                secretKeyRef: {name: "atoll-forge", key: token}
            - name: ATOLL_GH_WEBHOOK_SECRET
              valueFrom:
                secretKeyRef: {name: "atoll-forge", key: webhook-secret}
          ports:
            - {name: http, containerPort: 4141}
            - {name: peer, containerPort: 4142}
            - {name: gossip, containerPort: 4142, protocol: UDP}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 30
            periodSeconds: 10
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            failureThreshold: 2
            initialDelaySeconds: 15
            periodSeconds: 2
            timeoutSeconds: 5
          startupProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 300
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests:
              cpu: 250m
              memory: 4352Mi
          volumeMounts:
            - {name: data, mountPath: /var/lib/atoll}
            - {name: config, mountPath: /etc/atoll, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: atoll}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
