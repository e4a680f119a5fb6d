"""What runs on the operator's machine: the bundle builder and the lab."""

from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
