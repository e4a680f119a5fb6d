---
argument_specs:
  main:
    short_description: Give the elastic hosts to AdaptDL, and install it if there are any
    options:
      adaptdl_interval_seconds:
        description: Seconds between the passes in which AdaptDL resizes jobs.
        type: int
      adaptdl_admission_review_versions:
        description: The webhook's admissionReviewVersions. If empty, the one that works on the cluster's version.
        type: list
        elements: str
        choices: [v1, v1beta1]
