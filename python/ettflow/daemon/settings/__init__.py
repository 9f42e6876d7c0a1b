"""The kinds of value in a configuration, and the sections that several parts read."""
