"""The fused back end: all of a control step of MuJoCo's model in one kernel."""
