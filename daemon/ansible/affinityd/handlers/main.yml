- name: Reload affinityd
  ansible.builtin.systemd:
    name: affinityd
    state: reloaded
  when: not affinityd_client_only | bool and not ansible_check_mode

- name: Restart Slurm
  ansible.builtin.systemd:
    name: '{{ item }}'
    state: restarted
  loop: '{{ affinityd_slurm_services }}'
