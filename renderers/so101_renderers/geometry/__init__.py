"""Shapes: analytic primitives, and triangle meshes with their trees."""
