"""The file service: one per user, outside the queue, reached through the API server's proxy."""
