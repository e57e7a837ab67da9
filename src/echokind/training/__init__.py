"""From signals and labels to a fitted, calibrated and exported model."""
