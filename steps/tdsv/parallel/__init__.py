"""Jobs, and the queue wrappers. The wrappers import only the standard library, so that they start quickly."""
