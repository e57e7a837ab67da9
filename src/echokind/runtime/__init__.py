"""The model file, and answering with it. Nothing here needs torch."""
