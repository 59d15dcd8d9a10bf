"""The addition demo, and the making of its base policy."""
