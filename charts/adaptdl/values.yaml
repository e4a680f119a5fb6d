# The image adaptdl-sched from the bundle.
image: ""
# Seconds between the passes in which AdaptDL resizes jobs.
intervalSeconds: 60
webhook:
  # If empty, the one that works on the cluster's version.
  admissionReviewVersions: []
  port: 443
