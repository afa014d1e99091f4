"""The simulator behind a serial port and webcams, as LeRobot's driver finds a real arm."""
