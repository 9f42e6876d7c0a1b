"""The edge daemon: MQTT and HTTP in, alerts out, nothing lost.

    mqtt, web → intake → journal → worker → engine → ledger → delivery → sinks

The event loop runs the network. The worker's thread runs the engine, which has no clock and no I/O.
"""
