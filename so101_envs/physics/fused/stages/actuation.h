// mj_fwdActuation and mj_passive: the servos' forces and the joints' damping.

// A real servo's dry friction, as `_friction` in physics/motors.py has it for the other back ends.
INLINE float servo_friction(const Motor& motor, float scale, float torque, float speed) {
  float slowness =
      power(divide(magnitude(speed), motor.stribeck_speed_rad_s), motor.stribeck_exponent);
  float at_rest = expf(-slowness), direction = clamped(speed * (1 / REVERSAL_RAD_S), -1, 1);
  float constant = (motor.friction_nm + at_rest * motor.static_friction_nm) * scale;
  float of_load = motor.load_friction + at_rest * motor.static_load_friction;
  float of_both = of_load + motor.motor_friction + at_rest * motor.static_motor_friction;
  float driving = of_both * torque * direction;
  float standing = of_both * magnitude(torque) * (1 - magnitude(direction));
  return greater(divide(constant + driving + standing, 1 + of_load),
                 divide(constant - driving, 1 - of_load));
}

// `setpoints` are this substep's, for a real servo.
INLINE void actuation(const Model& m, Data& d, const float* setpoints) {
  FOR_LANES(i, NJOINT) {
    Joint joint = d.joint[i];
    float position = d.qpos[i], speed = entry(d.qvel, i), ctrl = joint.ctrl;
    int servo = m.servo[i];
    if (REAL_SERVO && servo >= 0) ctrl = setpoints[servo];
    float force = joint.bias[0] + joint.bias[2] * speed;
    // The gain and the bias nearly cancel, so their difference is taken first.
    force += joint.gain * (clamped(ctrl, m.ctrl_low[i], m.ctrl_high[i]) - position);
    force += (joint.gain + joint.bias[1]) * position;
    bool is_saturated = force <= joint.force_low || force >= joint.force_high;
    force = clamped(force, joint.force_low, joint.force_high) - joint.damping * speed;
    d.qfrc_smooth[i] += force;
    d.implicit_damping[i] = joint.damping - (is_saturated ? 0 : joint.bias[2]);
    if (REAL_SERVO && servo >= 0) {
      d.joint[i].frictionloss = servo_friction(d.motor, joint.friction_scale, force, speed);
    }
  }
}
