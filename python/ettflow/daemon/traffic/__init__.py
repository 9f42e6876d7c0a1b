"""A broker's traffic, outside the daemon: listening to it, and recordings of it."""
