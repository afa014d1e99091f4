"""Robot profiles, model sources and the MuJoCo scene."""
