"""Writes a file that `jobkit cp hello:/adaptdl/share/greeting.txt .` fetches."""

from pathlib import Path

import adaptdl.env

greeting = f"Hello from {adaptdl.env.job_id()}"
Path(adaptdl.env.share_path(), "greeting.txt").write_text(greeting + "\n")
print(greeting)
