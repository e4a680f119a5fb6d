"""What the supervisor shares with other programs. It runs on the supervisor's cut-down standard library."""
