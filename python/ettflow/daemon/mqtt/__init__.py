"""The protocol, for the source and the sink alike."""
