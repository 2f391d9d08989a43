"""File formats: archives, dubm, tables, audio and stored arrays."""
