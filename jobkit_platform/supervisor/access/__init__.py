"""A person's ways into a task: a terminal that outlasts its connection, and SSH. Both come through the API server."""
