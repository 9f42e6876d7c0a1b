"""The edge daemon: MQTT and HTTP in, alerts out, nothing lost.

    sources, web → intake → journal → worker → ledger → delivery → sinks

The event loop runs the network. The worker's thread runs the core's pipeline, which has no clock and no I/O.
"""
