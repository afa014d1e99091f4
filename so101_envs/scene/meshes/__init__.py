"""From a mesh file to surfaces that are rendered, and convex pieces that collide."""
