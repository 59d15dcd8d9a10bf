"""Text to fixed-shape arrays, and back."""
