"""Lets ansible.cfg name Mitogen's strategy without knowing where Mitogen is installed."""

import os

from ansible_mitogen import affinity
from ansible_mitogen.plugins.strategy.mitogen_linear import StrategyModule

__all__ = ["StrategyModule"]

# Mitogen keeps a core for itself. On a small machine that leaves all of Ansible's workers to share one.
if (os.cpu_count() or 1) < 4:
    affinity.policy = affinity.Policy()
