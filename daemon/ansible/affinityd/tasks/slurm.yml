- name: Ask what Slurm lacks
  ansible.builtin.command:
    argv: [affinityctl, setup, --json, --slurm-conf, '{{ affinityd_slurm_conf }}']
  register: affinityd_setup
  changed_when: false
  check_mode: false
  # In check mode, the package may not be there yet.
  ignore_errors: '{{ ansible_check_mode }}'

- name: Add it
  when: affinityd_setup.rc | default(1) == 0
  block:
    - name: Leave a container plugin to a person
      ansible.builtin.assert:
        that: not affinityd_missing.remove and not affinityd_missing.plugstackConf
        fail_msg: This site needs the SPANK plugin. Follow "affinityctl setup" by hand, once.
        quiet: true

    - name: Pass on its notes
      ansible.builtin.debug:
        msg: '{{ affinityd_missing.notes }}'
      when: affinityd_missing.notes | length > 0

    - name: Wrap the site's own scripts
      ansible.builtin.shell: '{{ item }}'
      loop: '{{ affinityd_missing.commands }}'

    # A line that holds other settings too stays, and Slurm takes the later one.
    - name: Set lines
      ansible.builtin.lineinfile:
        path: '{{ item.0 }}'
        regexp: '(?i)^\s*{{ item.1.split("=")[0] }}\s*=\s*[^\s#]*\s*(#.*)?$'
        line: '{{ item.1 }}'
        create: true
        backup: true
      loop: >-
        {{ ([affinityd_slurm_conf] | product(affinityd_missing['replace']) | list)
           + ([affinityd_slurm_conf | dirname ~ '/cgroup.conf'] | product(affinityd_missing.cgroupConf) | list) }}
      notify: Restart Slurm

    - name: Add lines
      ansible.builtin.lineinfile:
        path: '{{ affinityd_slurm_conf }}'
        line: '{{ item }}'
        backup: true
      loop: "{{ affinityd_missing['add'] }}"
      notify: Restart Slurm
