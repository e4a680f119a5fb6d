---
argument_specs:
  main:
    short_description: Examine a host for `jobkit cluster doctor`
    options:
      health_timeout_seconds:
        description: How long the shared mount, DNS and the registry may take to answer.
        type: int
