---
# Another role may ask for a repository of its own, by __bundle_part.
__bundle_archive: packages/{{ __bundle_part | default(bundle_release) }}.tar
__bundle_folder: "{{ __cluster_package_repository }}{{ '-' ~ __bundle_part if __bundle_part is defined else '' }}"
# This lookup also checks every file, so nothing damaged reaches a host even where preflight is skipped.
__bundle_stamp: "{{ __bundle_folder }}/.{{ lookup('bundle', cluster_bundle_dir, verify=true).files[__bundle_archive] }}"
