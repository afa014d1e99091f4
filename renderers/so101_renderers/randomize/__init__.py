"""The parts of randomizing a scene that need no simulator: colours and pictures."""
