# Prometheus alert rules for affinityd. alerts.test.yml tests them.
groups:
  - name: affinityd
    rules:
      - alert: AffinitydDown
        expr: up{job="affinityd"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "affinityd on {{ $labels.instance }} does not answer; jobs keep Slurm's binding"

      # No `for`: the daemon has already watched the pile-up last.
      - alert: AffinitydPileUp
        expr: sum without (code, severity) (affinityd_findings{code="pile-up"}) > 0
        labels: { severity: warning }
        annotations:
          summary: 'A job on {{ $labels.instance }} is piled on too few CPUs; see affinityctl status'

      # The fault is the node's, and each of its jobs will meet it. A short one is not worth a call.
      - alert: AffinitydInterference
        expr: sum without (code, severity) (affinityd_findings{code="interference"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Something on {{ $labels.instance }} takes CPU time from its jobs; see affinityctl status'

      - alert: AffinitydJobsShareCpus
        expr: sum without (severity) (affinityd_findings{code=~"job-overlap|cpuset-mismatch"}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'Jobs on {{ $labels.instance }} are not on their own CPUs: {{ $labels.code }}'

      - alert: AffinitydNodeMisconfigured
        expr: >
          sum without (severity)
          (affinityd_findings{code=~"node-line-.*|gres-.*|task-plugin", severity="error"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.code }} on {{ $labels.instance }}; see affinityctl check'

      - alert: AffinitydTopologyChanged
        expr: sum without (code, severity) (affinityd_findings{code="topology-changed"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The CPUs of {{ $labels.instance }} have changed'

      - alert: AffinitydSourceDown
        expr: affinityd_source_up == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'affinityd on {{ $labels.instance }} cannot use its source {{ $labels.source }}'

      - alert: AffinitydBindingsFail
        expr: increase(affinityd_bindings_total{result="failed"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: 'affinityd on {{ $labels.instance }} failed to bind tasks; see its journal'

      - alert: AffinitydAuditStalled
        expr: affinityd_jobs > 0 and time() - affinityd_last_audit_timestamp_seconds > 120
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'affinityd on {{ $labels.instance }} has stopped auditing its jobs'

  # These read a day of samples, or every node's, so they are worked out less often.
  - name: affinityd-hardware
    interval: 2m
    rules:
      # It also sees a loss across a reboot. It ends with the repair, or after a day.
      - alert: AffinitydHardwareLost
        expr: >
          label_replace(affinityd_gpus < max_over_time(affinityd_gpus[1d]), "part", "GPUs", "", "")
          or label_replace(affinityd_cores < max_over_time(affinityd_cores[1d]), "part", "cores", "", "")
          or label_replace(
            affinityd_memory_bytes < 0.99 * max_over_time(affinityd_memory_bytes[1d]),
            "part", "memory", "", "")
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} has lost {{ $labels.part }} within the last day'

      # Siblings share a line of slurm.conf. These rules add that line to each node's facts.
      - record: node_line:affinityd_topology:info
        expr: >
          affinityd_topology_info
          * on (job, instance) group_left (slurm_cluster, node_line) affinityd_node_line_info
      - record: node_line:affinityd_hardware:amount
        expr: >
          (label_replace(affinityd_gpus, "part", "GPUs", "", "")
            or label_replace(affinityd_memory_bytes, "part", "memory", "", ""))
          * on (job, instance) group_left (slurm_cluster, node_line) affinityd_node_line_info

      # A node's CPUs are odd unless more than half of its line has them.
      - alert: AffinitydNodeDiffers
        expr: >
          label_replace(
            max without (fingerprint, regular) (
              node_line:affinityd_topology:info
              and on (job, slurm_cluster, node_line, fingerprint) (
                2 * count by (job, slurm_cluster, node_line, fingerprint) (node_line:affinityd_topology:info)
                <= on (job, slurm_cluster, node_line) group_left
                count by (job, slurm_cluster, node_line) (node_line:affinityd_topology:info))),
            "part", "CPUs", "", "")
          or abs(
            node_line:affinityd_hardware:amount
            / on (job, slurm_cluster, node_line, part) group_left
            quantile by (job, slurm_cluster, node_line, part) (0.5, node_line:affinityd_hardware:amount)
            - 1) > 0.01
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} differs from the rest of {{ $labels.node_line }} in its {{ $labels.part }}'
