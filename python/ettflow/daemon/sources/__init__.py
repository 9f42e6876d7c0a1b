"""Where messages come from. Each source adds them to the intake's batch; HTTP's is in `web`."""
