# Each alert has an entry of its name in docs/admin/runbook.md.
groups:
  - name: hpcq
    rules:
      - alert: HpcqNoLeader
        expr: absent(hpcq_leader == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of the controller leads, so no job starts.
          runbook: docs/admin/runbook.md#hpcqnoleader
      - alert: HpcqSchedulerStalled
        expr: |-
          hpcq_leader == 1
          unless timestamp(hpcq_last_cycle_timestamp_seconds) - hpcq_last_cycle_timestamp_seconds < 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The leader is not scheduling.
          runbook: docs/admin/runbook.md#hpcqschedulerstalled
      - alert: HpcqLeaderFlapping
        expr: changes(max(hpcq_leader_start_timestamp_seconds > 0)[1h:1m]) > 4
        labels: {severity: warning}
        annotations:
          summary: The leader has changed more than 4 times in an hour.
          runbook: docs/admin/runbook.md#hpcqleaderflapping
      - alert: HpcqPlanViolation
        expr: sum(increase(hpcq_plan_violations_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The checker threw out a part of a plan, which is a bug in hpcq.
          runbook: docs/admin/runbook.md#hpcqplanviolation
      - alert: HpcqPlansSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(hpcq_plan_duration_seconds_bucket[10m]))) > 4
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of plans take more than 4 seconds.
          runbook: docs/admin/runbook.md#hpcqplansslow
      - alert: HpcqWritesFailing
        expr: |-
          sum by (operation) (rate(hpcq_api_errors_total[10m]))
          / sum by (operation) (rate(hpcq_api_writes_total[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than a quarter of {{ $labels.operation }} writes fail.
          runbook: docs/admin/runbook.md#hpcqwritesfailing
      - alert: HpcqWatchesFailing
        expr: sum(increase(hpcq_api_errors_total{operation="watch"}[5m])) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The controller's watches keep failing, so it may plan on old facts.
          runbook: docs/admin/runbook.md#hpcqwatchesfailing
      - alert: HpcqChargesDelayed
        expr: max(hpcq_uncharged_attempts) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Charges have been waiting for a ledger for 30 minutes.
          runbook: docs/admin/runbook.md#hpcqchargesdelayed
      - alert: HpcqAttemptsStuck
        expr: max(hpcq_stuck_attempts) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pods of jobs that are over still hold resources.
          runbook: docs/admin/runbook.md#hpcqattemptsstuck
      - alert: HpcqLaunchesFailing
        expr: |-
          sum by (partition) (increase(hpcq_attempts_ended_total{state="RolledBack"}[30m])) > 5
          and sum by (partition) (increase(hpcq_attempts_ended_total{state="RolledBack"}[30m]))
          / sum by (partition) (increase(hpcq_attempts_started_total[30m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a quarter of the starts in partition {{ $labels.partition }} are rolled back.
          runbook: docs/admin/runbook.md#hpcqlaunchesfailing
      - alert: HpcqPartitionUnavailable
        expr: |-
          max by (partition) (hpcq_partition_ready_nodes) == 0
          and max by (partition) (hpcq_partition_waiting_jobs) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Jobs wait in partition {{ $labels.partition }}, and none of its nodes takes any.
          runbook: docs/admin/runbook.md#hpcqpartitionunavailable
      - alert: HpcqNodesDown
        expr: max(hpcq_nodes{state="down"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nodes that are in a partition are down.
          runbook: docs/admin/runbook.md#hpcqnodesdown
      - alert: HpcqNodeDrained
        expr: max by (node) (hpcq_node_drained) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is drained.
          runbook: docs/admin/runbook.md#hpcqnodedrained
      - alert: HpcqLongWait
        expr: max by (partition) (hpcq_partition_longest_wait_seconds) > 7 * 86400
        for: 1h
        labels: {severity: info}
        annotations:
          summary: A job has waited more than a week for room in partition {{ $labels.partition }}.
          runbook: docs/admin/runbook.md#hpcqlongwait
      - alert: HpcqGpuJobsMisplaced
        expr: |-
          sum by (partition) (increase(hpcq_gpu_attempts_total{alignment="misplaced"}[6h])) > 5
          and sum by (partition) (increase(hpcq_gpu_attempts_total{alignment="misplaced"}[6h]))
          / sum by (partition) (increase(hpcq_gpu_attempts_total{alignment!="unknown"}[6h])) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the GPU jobs in partition {{ $labels.partition }} run away from their GPUs.
          runbook: docs/admin/runbook.md#hpcqgpujobsmisplaced
      - alert: HpcqPlacementMismatch
        expr: sum by (partition) (increase(hpcq_placement_mismatches_total[1h])) > 5
        labels: {severity: warning}
        annotations:
          summary: Pods in partition {{ $labels.partition }} get other CPUs or GPUs than planned.
          runbook: docs/admin/runbook.md#hpcqplacementmismatch
      - alert: HpcqBudgetNearlySpent
        expr: |-
          (
            max by (account) (hpcq_account_consumed_core_seconds / (hpcq_account_budget_core_seconds > 0)) >= 0.95
            or max by (account) (hpcq_account_consumed_gpu_seconds / (hpcq_account_budget_gpu_seconds > 0)) >= 0.95
          )
          and max by (account) (hpcq_account_waiting_jobs) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Account {{ $labels.account }} has jobs waiting, and has used 95% of its budget.
          runbook: docs/admin/runbook.md#hpcqbudgetnearlyspent
      - alert: HpcqMailStuck
        expr: |-
          sum(hpcq_mail_backlog) > 0
          unless sum(increase(hpcq_mails_total{outcome="sent"}[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Mail is waiting, and none gets through.
          runbook: docs/admin/runbook.md#hpcqmailstuck
      - alert: HpcqMailLost
        expr: |-
          sum(increase(hpcq_mails_total{outcome="dropped"}[1h])) > 0
          or sum(increase(hpcq_mails_total{outcome="refused"}[1h])) > sum(increase(hpcq_mails_total{outcome="sent"}[1h])) + 3
        labels: {severity: warning}
        annotations:
          summary: Mail is being dropped, or most of it is refused.
          runbook: docs/admin/runbook.md#hpcqmaillost
      - alert: HpcqHistoryDelayed
        expr: max(hpcq_history_backlog_oldest_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Ended jobs have waited more than 10 minutes for the history server.
          runbook: docs/admin/runbook.md#hpcqhistorydelayed
      - alert: HpcqHistoryBacklogLarge
        expr: max(hpcq_history_backlog_bytes) > 64 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 64 MiB waits in etcd for the history server.
          runbook: docs/admin/runbook.md#hpcqhistorybackloglarge
      - alert: HpcqHistoryLost
        expr: sum(increase(hpcq_history_dropped_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: The controller has dropped records that the history server did not take.
          runbook: docs/admin/runbook.md#hpcqhistorylost
      - alert: HpcqHistoryDatabaseDown
        expr: min(hpcq_history_database_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The history server cannot use its database.
          runbook: docs/admin/runbook.md#hpcqhistorydatabasedown
      - alert: HpcqHistoryDiskFilling
        expr: min(hpcq_history_disk_free_bytes / (hpcq_history_disk_bytes > 0)) < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Less than a tenth of the history's disk is free.
          runbook: docs/admin/runbook.md#hpcqhistorydiskfilling
      - alert: HpcqHistoryBatchUnreadable
        expr: max(hpcq_history_unreadable_batches) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The history server cannot read a batch from the controller.
          runbook: docs/admin/runbook.md#hpcqhistorybatchunreadable
