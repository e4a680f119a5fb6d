"""What runs on the operator's machine: the bundle builder, `jobkit cluster` and the lab."""

from pathlib import Path

# The Python packages are here: in a clone, or in site-packages.
PROJECT = Path(__file__).resolve().parent.parent
# The playbooks, roles, plugins and charts are under ROOT. A wheel carries them laid out as in a clone.
FROM_WHEEL = (PROJECT / "jobkit_ops/project/site.yml").exists()
ROOT = PROJECT / "jobkit_ops/project" if FROM_WHEEL else PROJECT
