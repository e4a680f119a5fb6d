"""What runs inside the cluster: the scheduler, the volume provisioner, the file service and the supervisor."""
