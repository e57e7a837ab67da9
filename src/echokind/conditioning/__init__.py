"""What comes before any model, in NumPy and SciPy."""
