"""Recording episodes as a LeRobot dataset."""
