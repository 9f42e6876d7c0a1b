"""From journal entries to alerts. The same steps from the same checkpoint always give the same state."""
