"""The experiments of both papers, on simulated data. `python -m experiments --help` lists them."""
