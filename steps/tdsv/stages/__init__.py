"""What the step scripts do: the library's parts, joined to an experiment's files."""
