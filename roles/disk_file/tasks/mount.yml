---
- name: Tune the disk file's loop device
  ansible.builtin.template:
    src: loop.rules
    dest: /etc/udev/rules.d/90-jobkit-{{ __disk_file_wanted.service }}.rules
    mode: "0644"
  register: __disk_file_rule

- name: Load that rule # noqa: no-handler
  ansible.builtin.command: udevadm control --reload
  changed_when: true
  when: __disk_file_rule is changed

# Without its disk the service does not start, so it never uses the empty folder beneath.
# Early in a boot there may be no loop devices yet, and the disk that holds the file may still be read-only.
- name: Mount the disk file now and at every boot
  ansible.posix.mount:
    src: "{{ __disk_file.file }}"
    path: "{{ __disk_file_wanted.folder | normpath }}"
    fstype: xfs
    opts: >-
      {{ ['loop', 'prjquota', 'nofail', 'x-systemd.wanted-by=multi-user.target',
          'x-systemd.requires=modprobe@loop.service', 'x-systemd.after=systemd-remount-fs.service',
          'x-systemd.before=' ~ __disk_file_unit, 'x-systemd.required-by=' ~ __disk_file_unit] | join(',') }}
    state: mounted
  vars:
    __disk_file_unit: "{{ __disk_file_wanted.service }}.service"
