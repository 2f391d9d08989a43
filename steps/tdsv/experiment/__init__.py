"""An exp directory: its paths, its stamps, and its sets backed by archives."""
