"""Benchmarks of the physics, the environment and the renderers, beside their peers."""
