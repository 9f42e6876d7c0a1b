"""From a sample of a broker's traffic to a first configuration.

sample → families of topics → a reading of each → plan → TOML → trial
"""
