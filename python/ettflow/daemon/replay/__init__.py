"""Runs a configuration over past traffic, with no broker, no sink and no state directory."""
