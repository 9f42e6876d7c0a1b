"""The thread that runs the core's pipeline, and what it reads for it: files and hooks."""
