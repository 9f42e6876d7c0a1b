"""From frames and files to Arrow tables, and back."""
