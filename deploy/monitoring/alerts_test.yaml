# promtool test rules alerts_test.yaml
# In each test all is well for ten minutes, and then one thing goes wrong.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'atoll_raft_has_leader{job="atoll",instance="a"}', values: 0x90}
      - {series: 'atoll_raft_has_leader{job="atoll",instance="b"}', values: 1x9 0x80}
    alert_rule_test:
      - {alertname: AtollNoLeader, eval_time: 10m, exp_alerts: []}
      - alertname: AtollNoLeader
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: critical}
            exp_annotations:
              summary: The cluster has no quorum
              description: Nothing new starts, and webhooks wait in spools. Bring voters back.
  - interval: 1m
    input_series:
      - {series: 'up{job="atoll",instance="a"}', values: 1x9 0x80}
    alert_rule_test:
      - {alertname: AtollUnreachable, eval_time: 10m, exp_alerts: []}
      - alertname: AtollUnreachable
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: critical}
            exp_annotations:
              summary: No node answers
              description: Webhooks are being lost, until catch-up finds them.
  - interval: 1m
    input_series:
      - {series: 'atoll_failure_tolerance{job="atoll",instance="a"}', values: 1x9 0x80}
      - {series: 'atoll_voters_wanted{job="atoll",instance="a"}', values: 3x90}
      - {series: 'atoll_failure_tolerance{job="single"}', values: 0x90}
      - {series: 'atoll_voters_wanted{job="single"}', values: 1x90}
    alert_rule_test:
      - {alertname: AtollNoFailureTolerance, eval_time: 10m, exp_alerts: []}
      - alertname: AtollNoFailureTolerance
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: One more failure costs the quorum
              description: Bring the missing voter back, or start a standby.
  - interval: 1m
    input_series:
      - {series: 'atoll_nodes_down{job="atoll",instance="a"}', values: 0x9 1x80}
      - {series: 'atoll_raft_is_leader{job="atoll",instance="a"}', values: 1x90}
    alert_rule_test:
      - {alertname: AtollNodeDown, eval_time: 10m, exp_alerts: []}
      - alertname: AtollNodeDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: A member is down
              description: atoll status names it.
  - interval: 1m
    input_series:
      - {series: 'atoll_raft_has_leader{job="atoll",instance="a"}', values: 1x9 0x80}
      - {series: 'atoll_raft_has_leader{job="atoll",instance="b"}', values: 1x90}
    alert_rule_test:
      - {alertname: AtollNodeCutOff, eval_time: 10m, exp_alerts: []}
      - alertname: AtollNodeCutOff
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, instance: a, severity: warning}
            exp_annotations:
              summary: A node cannot reach the leader
              description: Its webhooks wait in its spool. Check the peer port.
  - interval: 1m
    input_series:
      - {series: 'atoll_raft_term{job="atoll",instance="a"}', values: 2x9 3+1x80}
    alert_rule_test:
      - {alertname: AtollElections, eval_time: 10m, exp_alerts: []}
      - alertname: AtollElections
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: Leaders keep changing
              description: Look at the voters' disks, CPU and network.
  - interval: 1m
    input_series:
      - {series: 'atoll_node_unfit{job="atoll",instance="a"}', values: 0x9 1x80}
    alert_rule_test:
      - {alertname: AtollNodeUnfit, eval_time: 10m, exp_alerts: []}
      - alertname: AtollNodeUnfit
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, instance: a, severity: warning}
            exp_annotations:
              summary: A node takes no runs
              description: Its disk is probably full. atoll status has the cause.
  - interval: 1m
    input_series:
      - {series: 'atoll_blobs_lacking{job="atoll",instance="a"}', values: 0x9 2x80}
    alert_rule_test:
      - {alertname: AtollBlobsShortOfCopies, eval_time: 10m, exp_alerts: []}
      - alertname: AtollBlobsShortOfCopies
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, instance: a, severity: warning}
            exp_annotations:
              summary: A voter lacks plans or logs
              description: They have fewer copies than they should. The node's log has the cause.
  - interval: 1m
    input_series:
      - {series: 'atoll_spool_events{job="atoll",instance="a"}', values: 0x9 3x80}
    alert_rule_test:
      - {alertname: AtollSpoolStuck, eval_time: 10m, exp_alerts: []}
      - alertname: AtollSpoolStuck
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, instance: a, severity: warning}
            exp_annotations:
              summary: Webhooks wait on one disk
              description: They are lost with that disk. The node has no quorum, or the queue is full.
  - interval: 1m
    input_series:
      - {series: 'atoll_webhook_ack_seconds_bucket{job="atoll",instance="a",result="queued",le="1"}', values: 0+1x9 9x80}
      - {series: 'atoll_webhook_ack_seconds_bucket{job="atoll",instance="a",result="queued",le="2.5"}', values: 0+1x90}
      - {series: 'atoll_webhook_ack_seconds_bucket{job="atoll",instance="a",result="queued",le="+Inf"}', values: 0+1x90}
    alert_rule_test:
      - {alertname: AtollSlowAcknowledgements, eval_time: 10m, exp_alerts: []}
      - alertname: AtollSlowAcknowledgements
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: Webhooks are answered slowly
              description: Forges give up after about 10 seconds. Look at the voters' disks.
  - interval: 1m
    input_series:
      - {series: 'atoll_webhook_ack_seconds_count{job="atoll",instance="a",result="refused"}', values: 0x9 1+1x80}
      - {series: 'atoll_webhook_ack_seconds_count{job="atoll",instance="a",result="queued"}', values: 0+1x9 9x80}
    alert_rule_test:
      - {alertname: AtollWebhooksRefused, eval_time: 10m, exp_alerts: []}
      - alertname: AtollWebhooksRefused
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: Most webhooks are refused
              description: Compare the forge's webhook secret with the nodes'.
  - interval: 1m
    input_series:
      - {series: 'atoll_queue_age_seconds{job="atoll",instance="a"}', values: 200x9 400x80}
    alert_rule_test:
      - {alertname: AtollQueueStuck, eval_time: 10m, exp_alerts: []}
      - alertname: AtollQueueStuck
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: Events are not being taken up
              description: The forge may be down, or deny the token. See atoll queue list.
  - interval: 1m
    input_series:
      - {series: 'atoll_outbox_depth{job="atoll",instance="a"}', values: 0x9 4x80}
    alert_rule_test:
      - {alertname: AtollOutboxStuck, eval_time: 10m, exp_alerts: []}
      - alertname: AtollOutboxStuck
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: Answers are not reaching the forge
              description: The outbox has not been empty for half an hour. See atoll outbox list.
  - interval: 1m
    input_series:
      - {series: 'atoll_runs_ready{job="atoll",instance="a"}', values: 0x9 9x80}
    alert_rule_test:
      - {alertname: AtollRunsWaiting, eval_time: 10m, exp_alerts: []}
      - alertname: AtollRunsWaiting
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: Runs have lacked a node for half an hour
              description: Add nodes or run slots. atoll why names what a pull request waits for.
  - interval: 1m
    input_series:
      - {series: 'atoll_runs_in_doubt{job="atoll",instance="a"}', values: 0x9 1x80}
    alert_rule_test:
      - {alertname: AtollApplyInDoubt, eval_time: 10m, exp_alerts: []}
      - alertname: AtollApplyInDoubt
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: critical}
            exp_annotations:
              summary: An apply was lost with its node
              description: Its project is blocked. Once it is surely dead, use atoll runs resolve.
  - interval: 1m
    input_series:
      - {series: 'atoll_rescued_states{job="atoll",instance="a"}', values: 0x9 1x80}
    alert_rule_test:
      - {alertname: AtollStateRescued, eval_time: 10m, exp_alerts: []}
      - alertname: AtollStateRescued
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: critical}
            exp_annotations:
              summary: An apply could not store its state
              description: Atoll may have the only copy. See atoll state list.
  - interval: 1m
    input_series:
      - {series: 'atoll_states_unconfirmed{job="atoll",instance="a"}', values: 0x9 2x80}
    alert_rule_test:
      - {alertname: AtollStatesUnconfirmed, eval_time: 10m, exp_alerts: []}
      - alertname: AtollStatesUnconfirmed
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: Terraform states await confirmation
              description: Nothing is applied on them since a restore or a recovery. See atoll states list.
  - interval: 1m
    input_series:
      - {series: 'atoll_states_backup_age_seconds{job="atoll",instance="a"}', values: 604200+60x90}
    alert_rule_test:
      - {alertname: AtollStatesNotBackedUp, eval_time: 10m, exp_alerts: []}
      - alertname: AtollStatesNotBackedUp
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: Terraform states have had no backup for a week
              description: The cluster may have the only copy. Run atoll backup.
  - interval: 1m
    input_series:
      - {series: 'atoll_set_aside{job="atoll",instance="a"}', values: 0x9 1x80}
    alert_rule_test:
      - {alertname: AtollWorkSetAside, eval_time: 10m, exp_alerts: []}
      - alertname: AtollWorkSetAside
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: An event or an answer was given up on
              description: See atoll set-aside list.
  - interval: 1m
    input_series:
      - {series: 'atoll_forge_requests_total{job="atoll",instance="a",forge="github.com",result="failed"}', values: 0x9 1+1x80}
      - {series: 'atoll_forge_requests_total{job="atoll",instance="a",forge="github.com",result="answered"}', values: 0+1x90}
    alert_rule_test:
      - {alertname: AtollForgeFailing, eval_time: 10m, exp_alerts: []}
      - alertname: AtollForgeFailing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, forge: github.com, severity: warning}
            exp_annotations:
              summary: Calls to a forge fail or are rate limited
              description: atoll status has the errors.
  - interval: 1m
    input_series:
      - {series: 'atoll_forge_rate_limit_remaining{job="atoll",instance="a",forge="github.com",resource="core"}', values: 600x9 400x80}
      - {series: 'atoll_forge_rate_limit{job="atoll",instance="a",forge="github.com",resource="core"}', values: 5000x90}
    alert_rule_test:
      - {alertname: AtollRateLimitLow, eval_time: 10m, exp_alerts: []}
      - alertname: AtollRateLimitLow
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, forge: github.com, severity: warning}
            exp_annotations:
              summary: A forge's rate limit is nearly used up
              description: Raise --catch-up-interval, or give Atoll a credential of its own.
  - interval: 1m
    input_series:
      - {series: 'atoll_state_differed_timestamp_seconds{job="atoll",instance="a"}', values: 0x10 660x80}
    alert_rule_test:
      - {alertname: AtollStateDiffered, eval_time: 10m, exp_alerts: []}
      - alertname: AtollStateDiffered
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: atoll, instance: a, severity: critical}
            exp_annotations:
              summary: A node's state differed from the other nodes'
              description: atoll status says whether it has been rebuilt. Check the node's disk and memory, and its runs of the last minutes.
      - {alertname: AtollStateDiffered, eval_time: 80m, exp_alerts: []}
  - interval: 1m
    input_series:
      - {series: 'atoll_max_format{job="atoll",instance="a"}', values: 1x9 2x1500}
      - {series: 'atoll_format{job="atoll",instance="a"}', values: 1x1510}
    alert_rule_test:
      - {alertname: AtollUpgradeUnfinished, eval_time: 60m, exp_alerts: []}
      - alertname: AtollUpgradeUnfinished
        eval_time: 25h
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: The cluster has not reached the format that some nodes offer
              description: atoll status names the nodes that hold it back.
  - interval: 1m
    input_series:
      - {series: 'atoll_disk_stalled_seconds{job="atoll",instance="a"}', values: 0x9 20+60x5}
    alert_rule_test:
      - {alertname: AtollDiskHangs, eval_time: 9m, exp_alerts: []}
      - alertname: AtollDiskHangs
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: atoll, instance: a, severity: critical}
            exp_annotations:
              summary: A node's disk hangs
              description: The node is out of service, and returns by itself when the disk answers. Look at its volume.
  - interval: 1m
    input_series:
      - {series: 'atoll_projects{job="atoll",instance="a",state="in_sync"}', values: 5x80}
      - {series: 'atoll_projects{job="atoll",instance="a",state="unapplied"}', values: 0x9 1x70}
    alert_rule_test:
      - {alertname: AtollProjectsUnapplied, eval_time: 65m, exp_alerts: []}
      - alertname: AtollProjectsUnapplied
        eval_time: 75m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: Merged changes have not been applied
              description: See atoll projects --state unapplied.
  - interval: 1m
    input_series:
      - {series: 'atoll_projects{job="atoll",instance="a",state="in_sync"}', values: 5x1460}
      - {series: 'atoll_projects{job="atoll",instance="a",state="drifted"}', values: 0x9 1x1450}
    alert_rule_test:
      - {alertname: AtollProjectsDrifted, eval_time: 1445m, exp_alerts: []}
      - alertname: AtollProjectsDrifted
        eval_time: 1455m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: Projects differ from their branch
              description: See atoll projects --state drifted.
  - interval: 1m
    input_series:
      - {series: 'atoll_projects{job="atoll",instance="a",state="in_sync"}', values: 5x380}
      - {series: 'atoll_projects{job="atoll",instance="a",state="failed"}', values: 0x9 1x370}
    alert_rule_test:
      - {alertname: AtollProjectsFailed, eval_time: 365m, exp_alerts: []}
      - alertname: AtollProjectsFailed
        eval_time: 375m
        exp_alerts:
          - exp_labels: {job: atoll, severity: warning}
            exp_annotations:
              summary: The last apply or check of some projects has failed
              description: See atoll projects --state failed.
