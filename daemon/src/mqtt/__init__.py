"""MQTT: the connection, and the source that reads streams from it."""
