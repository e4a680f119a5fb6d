---
argument_specs:
  main:
    short_description: Check a cluster that exists already, and give its registry our images
    options:
      existing_cluster_kubeconfig:
        description: An administrator's kubeconfig. Its current context is used.
        type: path
      existing_cluster_image_prefix:
        description: Where the cluster pulls our images from, as in registry.example.com/jobkit.
        type: str
      existing_cluster_push_images:
        description: Push them there with skopeo, under the login that Docker or skopeo has for it.
        type: bool
      existing_cluster_wait:
        description: Wait until each chart's pods are ready. Turn it off for a cluster that has no nodes yet.
        type: bool
