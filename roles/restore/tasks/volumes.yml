---
# They are gone if the lost host was also the file server, and no pod of their users could start without them.
- name: Make the volumes' missing folders again
  ansible.builtin.shell: |
    set -eu
    folders=$({{ __cluster_kubectl }} get persistentvolumes --output 'jsonpath={range .items[*]}{.spec.hostPath.path}{"\n"}{end}')
    install --directory --mode=700 "$volumes"
    while IFS= read -r folder; do
      if [ "${folder%/*}" = "$volumes" ] && [ ! -e "$folder" ]; then
        mkdir --mode=777 "$folder"
        echo "${folder##*/}"
      fi
    done <<END
    $folders
    END
  environment:
    volumes: "{{ __cluster_volumes_dir }}"
  register: __restore_volumes
  changed_when: __restore_volumes.stdout | length > 0

- name: Name the volumes that are empty
  ansible.builtin.debug:
    msg: >-
      Warning: a backup does not hold users' files, and these folders in {{ __cluster_volumes_dir }} were gone.
      They are empty until you put your own copy back: {{ __restore_volumes.stdout_lines | join(', ') }}.
  when: __restore_volumes.stdout | length > 0
