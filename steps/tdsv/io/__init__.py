"""Files: audio, data directories, archives, settings and stored models."""
