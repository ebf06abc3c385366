# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{instance="n1",job="affinityd"}', values: '1x4 0x20' }
    alert_rule_test:
      - { alertname: AffinitydDown, eval_time: 2m, exp_alerts: [] }
      - alertname: AffinitydDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: n1, job: affinityd, severity: warning }
            exp_annotations:
              summary: "affinityd on n1 does not answer; jobs keep Slurm's binding"

  - interval: 1m
    input_series:
      - {
          series: 'affinityd_findings{instance="n1",code="pile-up",severity="error"}',
          values: '0x4 1x20',
        }
      - {
          series: 'affinityd_findings{instance="n1",code="drift",severity="warning"}',
          values: '1x24',
        }
    alert_rule_test:
      - { alertname: AffinitydPileUp, eval_time: 2m, exp_alerts: [] }
      - alertname: AffinitydPileUp
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: n1, severity: warning }
            exp_annotations:
              summary: 'A job on n1 is piled on too few CPUs; see affinityctl status'

  - interval: 1m
    input_series:
      - {
          series: 'affinityd_findings{instance="n1",code="interference",severity="warning"}',
          values: '0x4 2x20',
        }
      - {
          series: 'affinityd_findings{instance="n2",code="interference",severity="warning"}',
          values: '0x16 1x2 0x5',
        }
    alert_rule_test:
      - { alertname: AffinitydInterference, eval_time: 7m, exp_alerts: [] }
      - alertname: AffinitydInterference
        eval_time: 19m
        exp_alerts:
          - exp_labels: { instance: n1, severity: warning }
            exp_annotations:
              summary: 'Something on n1 takes CPU time from its jobs; see affinityctl status'

  - interval: 1m
    input_series:
      - {
          series: 'affinityd_findings{instance="n1",code="job-overlap",severity="error"}',
          values: '0x4 1x20',
        }
    alert_rule_test:
      - { alertname: AffinitydJobsShareCpus, eval_time: 2m, exp_alerts: [] }
      - alertname: AffinitydJobsShareCpus
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: n1, code: job-overlap, severity: critical }
            exp_annotations:
              summary: 'Jobs on n1 are not on their own CPUs: job-overlap'

  - interval: 1m
    input_series:
      - {
          series: 'affinityd_findings{instance="n1",code="gres-machine-ids",severity="error"}',
          values: '0x4 1x20',
        }
      - {
          series: 'affinityd_findings{instance="n1",code="task-plugin",severity="warning"}',
          values: '0x4 1x20',
        }
    alert_rule_test:
      - { alertname: AffinitydNodeMisconfigured, eval_time: 2m, exp_alerts: [] }
      - alertname: AffinitydNodeMisconfigured
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: n1, code: gres-machine-ids, severity: warning }
            exp_annotations:
              summary: 'gres-machine-ids on n1; see affinityctl check'

  - interval: 1m
    input_series:
      - {
          series: 'affinityd_findings{instance="n1",code="topology-changed",severity="warning"}',
          values: '0x4 1x20',
        }
    alert_rule_test:
      - { alertname: AffinitydTopologyChanged, eval_time: 2m, exp_alerts: [] }
      - alertname: AffinitydTopologyChanged
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: n1, severity: warning }
            exp_annotations:
              summary: 'The CPUs of n1 have changed'

  - interval: 1m
    input_series:
      - { series: 'affinityd_source_up{instance="n1",source="nvml"}', values: '1x4 0x20' }
    alert_rule_test:
      - { alertname: AffinitydSourceDown, eval_time: 2m, exp_alerts: [] }
      - alertname: AffinitydSourceDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: n1, source: nvml, severity: warning }
            exp_annotations:
              summary: 'affinityd on n1 cannot use its source nvml'

  - interval: 1m
    input_series:
      - { series: 'affinityd_bindings_total{instance="n1",result="failed"}', values: '0x9 1x15' }
      - { series: 'affinityd_bindings_total{instance="n1",result="refused"}', values: '0+1x24' }
    alert_rule_test:
      - { alertname: AffinitydBindingsFail, eval_time: 2m, exp_alerts: [] }
      - alertname: AffinitydBindingsFail
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: n1, result: failed, severity: warning }
            exp_annotations:
              summary: 'affinityd on n1 failed to bind tasks; see its journal'

  - interval: 1m
    input_series:
      - { series: 'affinityd_jobs{instance="n1"}', values: '1x24' }
      - { series: 'affinityd_last_audit_timestamp_seconds{instance="n1"}', values: '0+60x4 240x20' }
      - { series: 'affinityd_jobs{instance="idle"}', values: '0x24' }
      - { series: 'affinityd_last_audit_timestamp_seconds{instance="idle"}', values: '0x24' }
    alert_rule_test:
      - { alertname: AffinitydAuditStalled, eval_time: 2m, exp_alerts: [] }
      - alertname: AffinitydAuditStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: n1, severity: warning }
            exp_annotations:
              summary: 'affinityd on n1 has stopped auditing its jobs'

  # n1 comes back from a reboot with less, and is mended later. The memory of n2 only wavers.
  - interval: 1m
    input_series:
      - { series: 'affinityd_gpus{instance="n1"}', values: '4x4 _x10 3x20 4x10' }
      - { series: 'affinityd_cores{instance="n1"}', values: '64x4 _x10 32x20 64x10' }
      - { series: 'affinityd_memory_bytes{instance="n1"}', values: '1000x4 _x10 940x20 999x10' }
      - { series: 'affinityd_memory_bytes{instance="n2"}', values: '1000x4 998x42' }
    alert_rule_test:
      - { alertname: AffinitydHardwareLost, eval_time: 20m, exp_alerts: [] }
      - alertname: AffinitydHardwareLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: n1, part: GPUs, severity: warning }
            exp_annotations:
              summary: 'n1 has lost GPUs within the last day'
          - exp_labels: { instance: n1, part: cores, severity: warning }
            exp_annotations:
              summary: 'n1 has lost cores within the last day'
          - exp_labels: { instance: n1, part: memory, severity: warning }
            exp_annotations:
              summary: 'n1 has lost memory within the last day'
      - { alertname: AffinitydHardwareLost, eval_time: 40m, exp_alerts: [] }

  # The last node is in another cluster, whose line has the same names.
  - interval: 1m
    input_series:
      - {
          series: 'affinityd_node_line_info{instance="n1",slurm_cluster="c",node_line="n[1-4]"}',
          values: '1x60',
        }
      - { series: 'affinityd_topology_info{instance="n1",fingerprint="a"}', values: '1x60' }
      - { series: 'affinityd_gpus{instance="n1"}', values: '4x60' }
      - { series: 'affinityd_memory_bytes{instance="n1"}', values: '1000x60' }
      - {
          series: 'affinityd_node_line_info{instance="n2",slurm_cluster="c",node_line="n[1-4]"}',
          values: '1x60',
        }
      - { series: 'affinityd_topology_info{instance="n2",fingerprint="a"}', values: '1x60' }
      - { series: 'affinityd_gpus{instance="n2"}', values: '4x60' }
      - { series: 'affinityd_memory_bytes{instance="n2"}', values: '999x60' }
      - {
          series: 'affinityd_node_line_info{instance="n3",slurm_cluster="c",node_line="n[1-4]"}',
          values: '1x60',
        }
      - { series: 'affinityd_topology_info{instance="n3",fingerprint="b"}', values: '1x60' }
      - { series: 'affinityd_gpus{instance="n3"}', values: '4x60' }
      - { series: 'affinityd_memory_bytes{instance="n3"}', values: '1001x60' }
      - {
          series: 'affinityd_node_line_info{instance="n4",slurm_cluster="c",node_line="n[1-4]"}',
          values: '1x60',
        }
      - { series: 'affinityd_topology_info{instance="n4",fingerprint="a"}', values: '1x60' }
      - { series: 'affinityd_gpus{instance="n4"}', values: '3x60' }
      - { series: 'affinityd_memory_bytes{instance="n4"}', values: '940x60' }
      - {
          series: 'affinityd_node_line_info{instance="other",slurm_cluster="d",node_line="n[1-4]"}',
          values: '1x60',
        }
      - { series: 'affinityd_topology_info{instance="other",fingerprint="c"}', values: '1x60' }
      - { series: 'affinityd_gpus{instance="other"}', values: '0x60' }
      - { series: 'affinityd_memory_bytes{instance="other"}', values: '500x60' }
    alert_rule_test:
      - { alertname: AffinitydNodeDiffers, eval_time: 20m, exp_alerts: [] }
      - alertname: AffinitydNodeDiffers
        eval_time: 50m
        exp_alerts:
          - exp_labels:
              { instance: n3, slurm_cluster: c, node_line: 'n[1-4]', part: CPUs, severity: warning }
            exp_annotations:
              summary: 'n3 differs from the rest of n[1-4] in its CPUs'
          - exp_labels:
              { instance: n4, slurm_cluster: c, node_line: 'n[1-4]', part: GPUs, severity: warning }
            exp_annotations:
              summary: 'n4 differs from the rest of n[1-4] in its GPUs'
          - exp_labels:
              {
                instance: n4,
                slurm_cluster: c,
                node_line: 'n[1-4]',
                part: memory,
                severity: warning,
              }
            exp_annotations:
              summary: 'n4 differs from the rest of n[1-4] in its memory'
