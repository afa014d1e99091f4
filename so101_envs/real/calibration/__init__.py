"""Fitting a simulated camera to a real one."""
