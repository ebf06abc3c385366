- name: Know the stage
  ansible.builtin.assert:
    that: affinityd_stage in affinityd_stages
    fail_msg: "affinityd_stage must be one of {{ affinityd_stages | join(', ') }}"
    quiet: true
  tags: always

- name: Install the .deb
  ansible.builtin.apt:
    deb: '{{ affinityd_package }}'
  when: affinityd_package.endswith('.deb')

- name: Install the package
  ansible.builtin.package:
    name: '{{ affinityd_package }}'
  when: not affinityd_package.endswith('.deb')

- name: Write the settings
  ansible.builtin.import_tasks: settings.yml
  tags: affinityd_settings

- name: Run the service
  ansible.builtin.systemd:
    name: affinityd
    state: started
    enabled: true
  when: not affinityd_client_only | bool

- name: Wire Slurm
  ansible.builtin.import_tasks: slurm.yml
  when: affinityd_wire_slurm | bool and not affinityd_client_only | bool
