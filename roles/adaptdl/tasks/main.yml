---
- name: Divide the nodes between the two schedulers
  ansible.builtin.import_tasks: nodes.yml

- name: Keep AdaptDL's chart installed while there are elastic hosts
  chart_release:
    name: jobkit-adaptdl
    state: "{{ 'present' if __cluster_elastic_hosts else 'absent' }}"
    files: "{{ lookup('chart', __cluster_project_dir ~ '/charts/adaptdl') }}"
    chart_values:
      image: "{{ __cluster_images.adaptdl_sched if __cluster_elastic_hosts else '' }}"
      intervalSeconds: "{{ adaptdl_interval_seconds | int }}"
      webhook:
        admissionReviewVersions: "{{ adaptdl_admission_review_versions }}"
