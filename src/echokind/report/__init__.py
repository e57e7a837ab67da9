"""Figures, the HTML page and notebook display."""
