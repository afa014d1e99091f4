"""The figures that define PickAndStack-v0. Changing one makes a new version of the task."""

CONTROL_HZ = 50
SUBSTEPS = 10
TIMESTEP_S = 1.0 / (CONTROL_HZ * SUBSTEPS)

CUBE_EDGE_M = 0.044
CUBE_MASS_KG = 0.08
CUBE_FRICTION = 1.2
CUBE_MIN_APART_M = 0.10

STACK_XY_M = 0.015
STACK_DZ_MIN_M = 0.035
STACK_DZ_MAX_M = 0.055
ON_TABLE_M = 0.003
SETTLED_SPEED_M_S = 0.05
SETTLED_STEPS = 10

# A servo target may lead its joint by this many of its largest moves.
TARGET_LEAD_STEPS = 2.0
