"""Stage stamps, the lock and jobs."""
