"""The edge daemon: MQTT and HTTP in, alerts out."""
