"""What jobs cost in etcd. The scheduler bounds each job by this, and the quota meter each user."""

KIB, MIB = 1 << 10, 1 << 20
STATUS_BYTES_PER_TASK = 210
