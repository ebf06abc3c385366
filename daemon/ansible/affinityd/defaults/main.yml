# A name in your own repository, or the path on the host or the URL of a .deb or an .rpm.
affinityd_package: "{{ 'affinityd-client' if affinityd_client_only else 'affinityd' }}"

# For a login node, which gets affinityctl and its settings, and no service.
affinityd_client_only: false

# The stage of the roll-out: watch, dry-run, partitions or all.
affinityd_stage: watch
# The spec that the last three stages give to tasks that ask for none.
affinityd_default: auto,observe
# Who gets it in the stage "partitions".
affinityd_partitions: []
# Rules that come first in every stage, such as { account: benchmarks, default: "off" }.
affinityd_rules: []

# Any other settings, by their dotted keys, such as { report.default: never }.
affinityd_settings: {}
# If set, this goes into /etc/affinityd/token, and http.token_file names it.
affinityd_token: ''

# Turn this off where slurm.conf is a template of yours, or is not this host's own.
affinityd_wire_slurm: true
affinityd_slurm_conf: /etc/slurm/slurm.conf
# What is restarted once Slurm's files have changed. Add slurmctld on its host.
affinityd_slurm_services: [slurmd]
