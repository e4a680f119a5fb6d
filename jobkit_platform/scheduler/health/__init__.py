"""What the nodes' agents report, and which nodes are closed for it. `rules` and `streaks` are pure."""
