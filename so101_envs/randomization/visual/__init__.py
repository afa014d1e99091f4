"""The visual components, as kernels that rewrite the scene before each frame."""
