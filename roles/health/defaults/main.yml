---
# How long the shared mount, DNS and the registry may take to answer.
health_timeout_seconds: 5
