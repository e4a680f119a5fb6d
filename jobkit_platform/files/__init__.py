"""Each user has a file service, which runs outside the queue and is reached through the API server's proxy."""
