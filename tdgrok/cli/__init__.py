"""The command line: flags to config to one call."""
