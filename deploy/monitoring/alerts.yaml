# Prometheus alert rules. Each cluster is one job, whose name contains "atoll".
groups:
  - name: atoll
    rules:
      - alert: AtollNoLeader
        expr: max by (job) (atoll_raft_has_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The cluster has no quorum
          description: Nothing new starts, and webhooks wait in spools. Bring voters back.
      - alert: AtollUnreachable
        expr: max by (job) (up{job=~".*atoll.*"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No node answers
          description: Webhooks are being lost, until catch-up finds them.
      - alert: AtollNoFailureTolerance
        expr: max by (job) (atoll_failure_tolerance) == 0 and max by (job) (atoll_voters_wanted) >= 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One more failure costs the quorum
          description: Bring the missing voter back, or start a standby.
      - alert: AtollNodeDown
        expr: min by (job) (atoll_nodes_down and atoll_raft_is_leader == 1) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A member is down
          description: atoll status names it.
      - alert: AtollNodeCutOff
        expr: atoll_raft_has_leader == 0 and on (job) max by (job) (atoll_raft_has_leader) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node cannot reach the leader
          description: Its webhooks wait in its spool. Check the peer port.
      - alert: AtollElections
        expr: max by (job) (changes(atoll_raft_term[15m])) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Leaders keep changing
          description: Look at the voters' disks, CPU and network.
      - alert: AtollDiskHangs
        expr: atoll_disk_stalled_seconds > 0
        labels: {severity: critical}
        annotations:
          summary: A node's disk hangs
          description: The node is out of service, and returns by itself when the disk answers. Look at its volume.
      - alert: AtollStateDiffered
        expr: atoll_state_differed_timestamp_seconds > 0 and time() - atoll_state_differed_timestamp_seconds < 3600
        labels: {severity: critical}
        annotations:
          summary: A node's state differed from the other nodes'
          description: atoll status says whether it has been rebuilt. Check the node's disk and memory, and its runs of the last minutes.
      - alert: AtollUpgradeUnfinished
        expr: max by (job) (atoll_max_format) > max by (job) (atoll_format)
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: The cluster has not reached the format that some nodes offer
          description: atoll status names the nodes that hold it back.
      - alert: AtollNodeUnfit
        expr: atoll_node_unfit == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A node takes no runs
          description: Its disk is probably full. atoll status has the cause.
      - alert: AtollBlobsShortOfCopies
        expr: atoll_blobs_lacking > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A voter lacks plans or logs
          description: They have fewer copies than they should. The node's log has the cause.
      - alert: AtollSpoolStuck
        expr: atoll_spool_events > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Webhooks wait on one disk
          description: They are lost with that disk. The node has no quorum, or the queue is full.
      - alert: AtollSlowAcknowledgements
        expr: histogram_quantile(0.99, sum by (job, le) (rate(atoll_webhook_ack_seconds_bucket{result!="refused"}[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Webhooks are answered slowly
          description: Forges give up after about 10 seconds. Look at the voters' disks.
      - alert: AtollWebhooksRefused
        expr: sum by (job) (rate(atoll_webhook_ack_seconds_count{result="refused"}[15m])) / sum by (job) (rate(atoll_webhook_ack_seconds_count[15m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most webhooks are refused
          description: Compare the forge's webhook secret with the nodes'.
      - alert: AtollQueueStuck
        expr: min by (job) (atoll_queue_age_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Events are not being taken up
          description: The forge may be down, or deny the token. See atoll queue list.
      - alert: AtollOutboxStuck
        expr: min by (job) (min_over_time(atoll_outbox_depth[20m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Answers are not reaching the forge
          description: The outbox has not been empty for half an hour. See atoll outbox list.
      - alert: AtollRunsWaiting
        expr: min by (job) (atoll_runs_ready) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Runs have lacked a node for half an hour
          description: Add nodes or run slots. atoll why names what a pull request waits for.
      - alert: AtollApplyInDoubt
        expr: max by (job) (atoll_runs_in_doubt) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An apply was lost with its node
          description: Its project is blocked. Once it is surely dead, use atoll runs resolve.
      - alert: AtollStateRescued
        expr: max by (job) (atoll_rescued_states) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An apply could not store its state
          description: Atoll may have the only copy. See atoll state list.
      - alert: AtollStatesUnconfirmed
        expr: max by (job) (atoll_states_unconfirmed) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Terraform states await confirmation
          description: Nothing is applied on them since a restore or a recovery. See atoll states list.
      - alert: AtollStatesNotBackedUp
        expr: max by (job) (atoll_states_backup_age_seconds) > 7 * 24 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Terraform states have had no backup for a week
          description: The cluster may have the only copy. Run atoll backup.
      - alert: AtollProjectsUnapplied
        expr: max by (job) (atoll_projects{state="unapplied"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Merged changes have not been applied
          description: See atoll projects --state unapplied.
      - alert: AtollProjectsDrifted
        expr: max by (job) (atoll_projects{state="drifted"}) > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: Projects differ from their branch
          description: See atoll projects --state drifted.
      - alert: AtollProjectsFailed
        expr: max by (job) (atoll_projects{state="failed"}) > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: The last apply or check of some projects has failed
          description: See atoll projects --state failed.
      - alert: AtollWorkSetAside
        expr: max by (job) (atoll_set_aside) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An event or an answer was given up on
          description: See atoll set-aside list.
      - alert: AtollForgeFailing
        expr: sum by (job, forge) (rate(atoll_forge_requests_total{result!="answered"}[10m])) / sum by (job, forge) (rate(atoll_forge_requests_total[10m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls to a forge fail or are rate limited
          description: atoll status has the errors.
      - alert: AtollRateLimitLow
        expr: min by (job, forge) (atoll_forge_rate_limit_remaining / atoll_forge_rate_limit) < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A forge's rate limit is nearly used up
          description: Raise --catch-up-interval, or give Atoll a credential of its own.
