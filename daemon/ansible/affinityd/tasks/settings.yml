- name: Make conf.d
  ansible.builtin.file:
    path: /etc/affinityd/conf.d
    state: directory
    mode: '0755'
  when: affinityd_client_only | bool

- name: Write the token
  ansible.builtin.copy:
    content: '{{ affinityd_token }}'
    dest: /etc/affinityd/token
    mode: '0600'
    validate: grep -Eqx '\S{16,}' %s
  no_log: true
  when: affinityd_token | length > 0
  notify: Reload affinityd

# The daemon judges the new file before it takes the old one's place.
- name: Write 50-ansible.toml
  ansible.builtin.template:
    src: settings.toml.j2
    dest: /etc/affinityd/conf.d/50-ansible.toml
    mode: '0644'
    validate: "{{ omit if affinityd_client_only | bool else 'affinityd --check-config --config %s' }}"
  notify: Reload affinityd

# A later task may fail, and the next run would then see no change to reload.
- name: Put them into force
  ansible.builtin.meta: flush_handlers
