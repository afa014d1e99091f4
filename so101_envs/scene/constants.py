"""The control rate, and the physics steps within each control step."""

CONTROL_HZ = 50
SUBSTEPS = 10
TIMESTEP_S = 1.0 / (CONTROL_HZ * SUBSTEPS)
