"""The forest, the expander that grows it, and the frontier that draws from it."""
