---
# The first with ValidatingAdmissionPolicy, on which the separation of users rests.
__existing_cluster_oldest: "1.30"
__existing_cluster_version: "{{ (__existing_cluster_server.stdout | from_json).gitVersion | regex_search('[0-9]+[.][0-9]+') }}"
__existing_cluster_endpoint: "{{ (__existing_cluster_view.stdout | from_json).clusters[0].cluster }}"
# Never empty, so that an endpoint with a public certificate is not given the cluster's own authority.
__existing_cluster_trust: >-
  {{ {'insecure-skip-tls-verify': false}
     | combine(__existing_cluster_endpoint | dict2items | rejectattr('key', 'in', ['server', 'extensions']) | items2dict) }}
