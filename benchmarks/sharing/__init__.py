"""What sharing a cluster costs each team, compared with a private cluster of its own size. All simulated."""
