"""Carrying a few demonstrations over to new layouts, for `collect` and `train`."""
