"""Running a policy file on a real SO-101, through LeRobot's driver."""
