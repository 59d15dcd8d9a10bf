"""Advantages, the loss and the update."""
