"""A job's next status, from its spec, its last status and its pods. Pure: the time is an argument."""
