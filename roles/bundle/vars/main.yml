---
__bundle_archive: packages/{{ bundle_release }}.tar
# This lookup also checks every file, so nothing damaged reaches a host even where preflight is skipped.
__bundle_stamp: >-
  {{ __cluster_package_repository }}/.{{ lookup('bundle', cluster_bundle_dir, verify=true).files[__bundle_archive] }}
