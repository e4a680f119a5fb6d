"""Gets a job's Python packages and model weights from its user's machine onto their volume.

`packages` and `weights` are the ways in. Import them only for a job that needs them, because they are slow to load.
"""
