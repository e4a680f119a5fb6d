---
# Seconds between the passes in which AdaptDL resizes jobs.
adaptdl_interval_seconds: 60
# The webhook's admissionReviewVersions. If empty, the one that works on the cluster's version.
adaptdl_admission_review_versions: []
