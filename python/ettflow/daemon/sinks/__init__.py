"""Where alerts go. A new kind of sink is a file, and a line in `kinds.py`."""
