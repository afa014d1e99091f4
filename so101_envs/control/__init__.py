"""From actions to servo targets: the action modes, inverse kinematics and steering."""
