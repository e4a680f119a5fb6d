# The platform image from the bundle.
image: ""
replicas: 1
# How long the leading scheduler may be silent before another takes over.
leaderSeconds: 10
# For all users' jobs, ConfigMaps and Secrets in etcd, and as much again for their old versions.
databaseMiB: 768
# The virtual clusters, as JSON from the scheduler role. If empty, `default` has every GPU.
layout: ""
# These may hold passwords, so they are not published. The authority is PEM.
notifier: {mailServer: "", proxy: "", authority: ""}
# The addresses that are told of sick hardware.
notifyOperators: []
# Published to every user, so that a kubeconfig is all that jobkit needs.
cluster:
  defaultImage: ""
  # For jobs that ask for GPUs. If empty, they get defaultImage too.
  defaultGpuImage: ""
  # The image of AdaptDLJobs that name none. Empty where there are no elastic nodes.
  elasticImage: ""
  elasticGpuImage: ""
  # The images that jobs call jobkit-workbench, jobkit-workbench-cuda and jobkit-tensorflow, by those names.
  images: {}
  notebookIdleSeconds: 7200
  # A job is marked when nothing in it has moved, or its GPUs have been unused, for this long. 0 for never.
  hangSeconds: 300
  idleGpuSeconds: 3600
  # In these virtual clusters, a job with idle GPUs halts for one that waits.
  idleJobsYieldIn: []
  # An old partition, account or type of GPU -> its vc, sku and priority here.
  siteNames: {}
  # Where the notifier may send. It is empty where there is none.
  notifyAllowed: []
  storageClass: ""
  # host: as in image names. url: for the scheduler. pushUrl, tokenUrl: for users' machines. ca: PEM.
  # publicImages: how the names begin of other images that anyone may start from a host's own copy.
  registry: {}
  leaseSeconds: 60
  nodeLostSeconds: 60
  startTimeoutSeconds: 600
  preemptionGraceSeconds: 300
  # For each task and attempt. 0 for no limit.
  logLimitMiB: 256
  # The retention rule. 0 keeps for ever.
  keepDays: {jobs: 0, logs: 0, files: 0, uploads: 0}
