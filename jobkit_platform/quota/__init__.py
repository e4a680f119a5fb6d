"""Keeps users from filling etcd. A ResourceQuota counts objects, and each may be a thousand times its usual size."""
