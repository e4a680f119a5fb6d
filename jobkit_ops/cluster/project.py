"""Where the playbooks, roles, plugins and charts are."""

from pathlib import Path

import jobkit_ops

# A wheel carries them here, laid out as in a clone (see pyproject.toml).
_PACKAGED = Path(jobkit_ops.__file__).parent / "project"
FROM_WHEEL = (_PACKAGED / "site.yml").exists()
ROOT = _PACKAGED if FROM_WHEEL else jobkit_ops.PROJECT
