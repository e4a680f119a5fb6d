---
# An administrator's kubeconfig. Its current context is used.
existing_cluster_kubeconfig: ~/.kube/config
# Where the cluster pulls our images from, as in registry.example.com/jobkit.
existing_cluster_image_prefix: ""
# Push them there with skopeo, under the login that Docker or skopeo has for it.
existing_cluster_push_images: true
# Wait until each chart's pods are ready. Turn it off for a cluster that has no nodes yet.
existing_cluster_wait: true
