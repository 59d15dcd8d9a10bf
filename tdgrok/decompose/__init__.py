"""The decomposers, and the checks on what they propose."""
