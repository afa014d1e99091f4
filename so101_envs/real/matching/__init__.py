"""Matching the simulator to a recording: `so101-envs match`."""
