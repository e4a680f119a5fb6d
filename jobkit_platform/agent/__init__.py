"""Runs on every node. It reads what tasks and GPUs do, and tells each task and the scheduler. It opens no port."""
