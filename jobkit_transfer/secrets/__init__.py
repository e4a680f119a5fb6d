"""Keeps secrets off the volume and out of images.

A file that holds one travels in the job's Secret, and each task lays it out in memory, under FOLDER. An upload or an
image has a link to that place, so the program finds the file where it always was.
"""

# The supervisor's `secret_files` is the other half.
FOLDER = "/run/jobkit-secrets"


def link_to(name: str) -> str:
    return f"{FOLDER}/{name}"
