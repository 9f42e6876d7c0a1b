"""What every layer needs, and none should decide for itself. Nothing here is slow to load."""
