affinityd_stages:
  watch: {}
  dry-run:
    binding.default: '{{ affinityd_default }}'
    binding.dry_run: true
  partitions:
    binding.rules: "{{ affinityd_rules + [{'partition': affinityd_partitions, 'default': affinityd_default}] }}"
  all:
    binding.default: '{{ affinityd_default }}'

affinityd_all_settings: >-
  {{ ({'binding.rules': affinityd_rules} if affinityd_rules else {})
     | combine(affinityd_stages[affinityd_stage])
     | combine({'http.token_file': '/etc/affinityd/token'} if affinityd_token else {})
     | combine(affinityd_settings) }}

affinityd_missing: '{{ affinityd_setup.stdout | from_json }}'
