"""The training loop, and what it keeps in a workdir."""
