"""The state directory: the journal, the ledger and the checkpoint."""
