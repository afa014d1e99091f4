"""One `Backend` protocol, met by mujoco.batch on the CPU and by MJWarp."""
