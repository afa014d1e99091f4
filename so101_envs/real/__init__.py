"""The real arm: its units, and the calibration of its cameras."""
