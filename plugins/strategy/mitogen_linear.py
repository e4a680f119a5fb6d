"""Lets ansible.cfg name Mitogen's strategy without knowing where Mitogen is installed."""

from ansible_mitogen.plugins.strategy.mitogen_linear import StrategyModule

__all__ = ["StrategyModule"]
