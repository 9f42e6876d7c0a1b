"""One reader for each format of file, and the log that they feed. `formats.py` has the table of them."""
