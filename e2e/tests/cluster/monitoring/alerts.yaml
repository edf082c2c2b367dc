# For `promtool test rules`. Each alert is quiet in a state that comes close, and then fires.
rule_files: [../../../../charts/hpcq/files/alerts/rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'hpcq_leader{pod="a"}', values: '1x10 stale'}
      - {series: 'hpcq_leader{pod="b"}', values: '0x30'}
    alert_rule_test:
      - {alertname: HpcqNoLeader, eval_time: 10m, exp_alerts: []}
      - alertname: HpcqNoLeader
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of the controller leads, so no job starts.
              runbook: docs/admin/runbook.md#hpcqnoleader
  - interval: 1m
    input_series:
      - {series: 'hpcq_leader{pod="a"}', values: '1x30'}
      - {series: 'hpcq_leader{pod="b"}', values: '0x30'}
      - {series: 'hpcq_last_cycle_timestamp_seconds{pod="a"}', values: '0+60x10 600x19'}
    alert_rule_test:
      - {alertname: HpcqSchedulerStalled, eval_time: 12m, exp_alerts: []}
      - alertname: HpcqSchedulerStalled
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, pod: a}
            exp_annotations:
              summary: The leader is not scheduling.
              runbook: docs/admin/runbook.md#hpcqschedulerstalled
  - interval: 1m
    input_series:
      - {series: 'hpcq_leader_start_timestamp_seconds{pod="a"}', values: '1x9 0x9 1200+60x10'}
      - {series: 'hpcq_leader_start_timestamp_seconds{pod="b"}', values: '0x9 600x9 0x10'}
    alert_rule_test:
      - {alertname: HpcqLeaderFlapping, eval_time: 20m, exp_alerts: []}
      - alertname: HpcqLeaderFlapping
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The leader has changed more than 4 times in an hour.
              runbook: docs/admin/runbook.md#hpcqleaderflapping
  - interval: 1m
    input_series:
      - {series: 'hpcq_plan_violations_total', values: '0x10 1x10'}
    alert_rule_test:
      - {alertname: HpcqPlanViolation, eval_time: 10m, exp_alerts: []}
      - alertname: HpcqPlanViolation
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The checker threw out a part of a plan, which is a bug in hpcq.
              runbook: docs/admin/runbook.md#hpcqplanviolation
  - interval: 1m
    input_series:
      - {series: 'hpcq_plan_duration_seconds_bucket{le="1.024"}', values: '0+10x20 200x39'}
      - {series: 'hpcq_plan_duration_seconds_bucket{le="16.384"}', values: '0+10x60'}
      - {series: 'hpcq_plan_duration_seconds_bucket{le="+Inf"}', values: '0+10x60'}
    alert_rule_test:
      - {alertname: HpcqPlansSlow, eval_time: 20m, exp_alerts: []}
      - alertname: HpcqPlansSlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A tenth of plans take more than 4 seconds.
              runbook: docs/admin/runbook.md#hpcqplansslow
  - interval: 1m
    input_series:
      - {series: 'hpcq_api_writes_total{operation="store"}', values: '0+10x60'}
      - {series: 'hpcq_api_errors_total{operation="store"}', values: '0+1x20 25+5x39'}
    alert_rule_test:
      - {alertname: HpcqWritesFailing, eval_time: 20m, exp_alerts: []}
      - alertname: HpcqWritesFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, operation: store}
            exp_annotations:
              summary: More than a quarter of store writes fail.
              runbook: docs/admin/runbook.md#hpcqwritesfailing
  - interval: 1m
    input_series:
      - {series: 'hpcq_api_errors_total{operation="watch"}', values: '0 0 20x18 22+2x30'}
    alert_rule_test:
      - {alertname: HpcqWatchesFailing, eval_time: 20m, exp_alerts: []}
      - alertname: HpcqWatchesFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The controller's watches keep failing, so it may plan on old facts.
              runbook: docs/admin/runbook.md#hpcqwatchesfailing
  - interval: 1m
    input_series:
      - {series: 'hpcq_uncharged_attempts', values: '2x20 0 1x40'}
    alert_rule_test:
      - {alertname: HpcqChargesDelayed, eval_time: 35m, exp_alerts: []}
      - alertname: HpcqChargesDelayed
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Charges have been waiting for a ledger for 30 minutes.
              runbook: docs/admin/runbook.md#hpcqchargesdelayed
  - interval: 1m
    input_series:
      - {series: 'hpcq_stuck_attempts', values: '1x10 0 1x30'}
    alert_rule_test:
      - {alertname: HpcqAttemptsStuck, eval_time: 20m, exp_alerts: []}
      - alertname: HpcqAttemptsStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Pods of jobs that are over still hold resources.
              runbook: docs/admin/runbook.md#hpcqattemptsstuck
  - interval: 1m
    input_series:
      - {series: 'hpcq_attempts_started_total{partition="gpu"}', values: '0+2x60'}
      - {series: 'hpcq_attempts_ended_total{partition="gpu",state="RolledBack"}', values: '0x20 1+1x39'}
      - {series: 'hpcq_attempts_started_total{partition="busy"}', values: '0+100x60'}
      - {series: 'hpcq_attempts_ended_total{partition="busy",state="RolledBack"}', values: '0+1x60'}
    alert_rule_test:
      - {alertname: HpcqLaunchesFailing, eval_time: 25m, exp_alerts: []}
      - alertname: HpcqLaunchesFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, partition: gpu}
            exp_annotations:
              summary: More than a quarter of the starts in partition gpu are rolled back.
              runbook: docs/admin/runbook.md#hpcqlaunchesfailing
  - interval: 1m
    input_series:
      - {series: 'hpcq_partition_ready_nodes{partition="gpu"}', values: '0x40'}
      - {series: 'hpcq_partition_waiting_jobs{partition="gpu"}', values: '0x20 3x19'}
    alert_rule_test:
      - {alertname: HpcqPartitionUnavailable, eval_time: 20m, exp_alerts: []}
      - alertname: HpcqPartitionUnavailable
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, partition: gpu}
            exp_annotations:
              summary: Jobs wait in partition gpu, and none of its nodes takes any.
              runbook: docs/admin/runbook.md#hpcqpartitionunavailable
  - interval: 1m
    input_series:
      - {series: 'hpcq_nodes{state="down"}', values: '0x20 2x20'}
      - {series: 'hpcq_nodes{state="cordoned"}', values: '4x40'}
    alert_rule_test:
      - {alertname: HpcqNodesDown, eval_time: 20m, exp_alerts: []}
      - alertname: HpcqNodesDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Nodes that are in a partition are down.
              runbook: docs/admin/runbook.md#hpcqnodesdown
  - interval: 1m
    input_series:
      - {series: 'hpcq_node_drained{node="n1"}', values: '1x30'}
      - {series: 'hpcq_node_drained{node="n2"}', values: '1x5 stale'}
    alert_rule_test:
      - {alertname: HpcqNodeDrained, eval_time: 10m, exp_alerts: []}
      - alertname: HpcqNodeDrained
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: Node n1 is drained.
              runbook: docs/admin/runbook.md#hpcqnodedrained
  - interval: 1m
    input_series:
      - {series: 'hpcq_partition_longest_wait_seconds{partition="gpu"}', values: '600000+60x160'}
    alert_rule_test:
      - {alertname: HpcqLongWait, eval_time: 80m, exp_alerts: []}
      - alertname: HpcqLongWait
        eval_time: 150m
        exp_alerts:
          - exp_labels: {severity: info, partition: gpu}
            exp_annotations:
              summary: A job has waited more than a week for room in partition gpu.
              runbook: docs/admin/runbook.md#hpcqlongwait
  - interval: 1m
    input_series:
      - {series: 'hpcq_gpu_attempts_total{partition="gpu",alignment="aligned"}', values: '0+2x120'}
      - {series: 'hpcq_gpu_attempts_total{partition="gpu",alignment="misplaced"}', values: '0x40 1+1x79'}
      - {series: 'hpcq_gpu_attempts_total{partition="gpu",alignment="unknown"}', values: '0+50x120'}
    alert_rule_test:
      - {alertname: HpcqGpuJobsMisplaced, eval_time: 45m, exp_alerts: []}
      - alertname: HpcqGpuJobsMisplaced
        eval_time: 110m
        exp_alerts:
          - exp_labels: {severity: warning, partition: gpu}
            exp_annotations:
              summary: More than a tenth of the GPU jobs in partition gpu run away from their GPUs.
              runbook: docs/admin/runbook.md#hpcqgpujobsmisplaced
  - interval: 1m
    input_series:
      - {series: 'hpcq_placement_mismatches_total{partition="gpu"}', values: '0 1x19 2+1x20'}
    alert_rule_test:
      - {alertname: HpcqPlacementMismatch, eval_time: 20m, exp_alerts: []}
      - alertname: HpcqPlacementMismatch
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, partition: gpu}
            exp_annotations:
              summary: Pods in partition gpu get other CPUs or GPUs than planned.
              runbook: docs/admin/runbook.md#hpcqplacementmismatch
  - interval: 1m
    input_series:
      - {series: 'hpcq_account_budget_core_seconds{account="chem"}', values: '100x60'}
      - {series: 'hpcq_account_consumed_core_seconds{account="chem"}', values: '94x20 95x39'}
      - {series: 'hpcq_account_waiting_jobs{account="chem"}', values: '1x60'}
      - {series: 'hpcq_account_budget_gpu_seconds{account="vision"}', values: '100x60'}
      - {series: 'hpcq_account_consumed_gpu_seconds{account="vision"}', values: '94x20 95x39'}
      - {series: 'hpcq_account_waiting_jobs{account="vision"}', values: '1x60'}
      - {series: 'hpcq_account_consumed_core_seconds{account="open"}', values: '999x60'}
      - {series: 'hpcq_account_waiting_jobs{account="open"}', values: '1x60'}
    alert_rule_test:
      - {alertname: HpcqBudgetNearlySpent, eval_time: 20m, exp_alerts: []}
      - alertname: HpcqBudgetNearlySpent
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: info, account: chem}
            exp_annotations:
              summary: Account chem has jobs waiting, and has used 95% of its budget.
              runbook: docs/admin/runbook.md#hpcqbudgetnearlyspent
          - exp_labels: {severity: info, account: vision}
            exp_annotations:
              summary: Account vision has jobs waiting, and has used 95% of its budget.
              runbook: docs/admin/runbook.md#hpcqbudgetnearlyspent
  - interval: 1m
    input_series:
      - {series: 'hpcq_mail_backlog', values: '5x60'}
      - {series: 'hpcq_mails_total{outcome="sent"}', values: '0+1x20 20x39'}
    alert_rule_test:
      - {alertname: HpcqMailStuck, eval_time: 30m, exp_alerts: []}
      - alertname: HpcqMailStuck
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Mail is waiting, and none gets through.
              runbook: docs/admin/runbook.md#hpcqmailstuck
  - interval: 1m
    input_series:
      - {series: 'hpcq_mails_total{outcome="sent"}', values: '0+1x10 10x29'}
      - {series: 'hpcq_mails_total{outcome="refused"}', values: '0 1x19 2+1x19'}
      - {series: 'hpcq_mails_total{outcome="dropped"}', values: '0x40'}
    alert_rule_test:
      - {alertname: HpcqMailLost, eval_time: 20m, exp_alerts: []}
      - alertname: HpcqMailLost
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Mail is being dropped, or most of it is refused.
              runbook: docs/admin/runbook.md#hpcqmaillost
  - interval: 1m
    input_series:
      - {series: 'hpcq_history_backlog_oldest_seconds', values: '0+60x9 0+60x20'}
    alert_rule_test:
      - {alertname: HpcqHistoryDelayed, eval_time: 14m, exp_alerts: []}
      - alertname: HpcqHistoryDelayed
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Ended jobs have waited more than 10 minutes for the history server.
              runbook: docs/admin/runbook.md#hpcqhistorydelayed
  - interval: 1m
    input_series:
      - {series: 'hpcq_history_backlog_bytes', values: '60000000x10 70000000x10'}
    alert_rule_test:
      - {alertname: HpcqHistoryBacklogLarge, eval_time: 10m, exp_alerts: []}
      - alertname: HpcqHistoryBacklogLarge
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: More than 64 MiB waits in etcd for the history server.
              runbook: docs/admin/runbook.md#hpcqhistorybackloglarge
  - interval: 1m
    input_series:
      - {series: 'hpcq_history_dropped_total', values: '0x10 4x10'}
    alert_rule_test:
      - {alertname: HpcqHistoryLost, eval_time: 10m, exp_alerts: []}
      - alertname: HpcqHistoryLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The controller has dropped records that the history server did not take.
              runbook: docs/admin/runbook.md#hpcqhistorylost
  - interval: 1m
    input_series:
      - {series: 'hpcq_history_database_up', values: '1x3 0x3 1x3 0x10'}
    alert_rule_test:
      - {alertname: HpcqHistoryDatabaseDown, eval_time: 7m, exp_alerts: []}
      - alertname: HpcqHistoryDatabaseDown
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The history server cannot use its database.
              runbook: docs/admin/runbook.md#hpcqhistorydatabasedown
  - interval: 1m
    input_series:
      - {series: 'hpcq_history_disk_bytes', values: '1000x40'}
      - {series: 'hpcq_history_disk_free_bytes', values: '110x20 90x19'}
    alert_rule_test:
      - {alertname: HpcqHistoryDiskFilling, eval_time: 20m, exp_alerts: []}
      - alertname: HpcqHistoryDiskFilling
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Less than a tenth of the history's disk is free.
              runbook: docs/admin/runbook.md#hpcqhistorydiskfilling
  - interval: 1m
    input_series:
      - {series: 'hpcq_history_unreadable_batches', values: '1x10 0x5 1x20'}
    alert_rule_test:
      - {alertname: HpcqHistoryBatchUnreadable, eval_time: 10m, exp_alerts: []}
      - alertname: HpcqHistoryBatchUnreadable
        eval_time: 34m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The history server cannot read a batch from the controller.
              runbook: docs/admin/runbook.md#hpcqhistorybatchunreadable
