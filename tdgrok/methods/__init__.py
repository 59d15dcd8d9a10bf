"""What to practise and how to reward it."""
