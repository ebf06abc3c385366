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
