---
- name: Install the storage chart
  chart_release:
    name: jobkit-storage
    files: "{{ lookup('chart', __cluster_project_dir ~ '/charts/storage') }}"
    chart_values:
      image: "{{ __cluster_images.jobkit }}"
      folder: "{{ __cluster_volumes_dir }}"
      className: "{{ __cluster_storage_class }}"
      defaultClass: "{{ storage_default_class | bool }}"
      onDelete: "{{ storage_on_delete }}"
  when: not cluster_existing_storage_class
