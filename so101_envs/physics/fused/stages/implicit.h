// mj_implicit, as the "implicitfast" integrator has it.

// The arm is implicit in its damping: (M + h D) (qacc + search) = M qacc.
INLINE void implicit_damping(const Model& m, Data& d) {
  PerLane<Equation<BLOCK>> equations;
  FOR_LANES_ALIKE(i, NLANE) {
    Equation<BLOCK>& own = equations[i];
    Block row = d.inertia[i];
    float damping = i < NJOINT ? m.timestep[0] * d.implicit_damping[i] : 0;
    UNROLL
    for (int j = 0; j < BLOCK; j++) own.at[j] = row.at[j] + (j == i ? damping : 0);
    own.right = -damping * entry(d.qacc, i), own.per_pivot = 0;
    own.place = i % BLOCK, own.unknowns = BLOCK, own.buffer = i / BLOCK;
  }
  eliminate(d, equations);
}

// A free body is implicit in its gyroscopic force. Its spin is in its own frame, as in `qvel`.
INLINE void advance_free_body(Data& d, int body, float h) {
  Mass mass = d.mass[NJOINT + body];
  float *qpos = d.qpos + NJOINT + 7 * body, *qvel = d.qvel[1 + body].at,
        *qacc = d.qacc[1 + body].at;
  Vec spin = {qvel[3], qvel[4], qvel[5]}, explicit_rate = {qacc[3], qacc[4], qacc[5]};
  // The inertia is scaled to about 1, so that its determinant stays within a float's range.
  float scale = divide(1, mass.inertia.xx + mass.inertia.yy + mass.inertia.zz);
  Vec momentum = mass.inertia * spin, right = mass.inertia * explicit_rate * scale, column[3];
  UNROLL
  for (int k = 0; k < 3; k++) {
    Vec inertia = mass.inertia * unit(k);
    column[k] = (inertia + (cross(unit(k), momentum) + cross(spin, inertia)) * h) * scale;
  }
  Vec minor = cross(column[1], column[2]), other = cross(column[0], right);
  Vec rate = Vec{dot(right, minor), dot(other, column[2]), -dot(other, column[1])} *
             divide(1, dot(column[0], minor));
  Vec swing = cross(rate, cross(spin, mass.centre)) + cross(spin, cross(rate, mass.centre));
  Vec extra = rotate(d.link[NJOINT + body], cross(explicit_rate - rate, mass.centre) - swing * h);
  spin += rate * h;
  UNROLL
  for (int k = 0; k < 3; k++) {
    qvel[k] += h * (qacc[k] + component(extra, k)), qvel[3 + k] = component(spin, k);
    qpos[k] += h * qvel[k];
  }

  float squared = dot(spin, spin) + 1e-20f, per_speed = inverse_root(squared), sine, cosine;
  sine_and_cosine(0.5f * h * squared * per_speed, sine, cosine);
  Vec turn = spin * (sine * per_speed), axis = {qpos[4], qpos[5], qpos[6]};
  float w = qpos[3] * cosine - dot(axis, turn);
  axis = axis * cosine + turn * qpos[3] + cross(axis, turn);
  float per_norm = inverse_root(w * w + dot(axis, axis));
  qpos[3] = w * per_norm;
  UNROLL
  for (int k = 0; k < 3; k++) qpos[4 + k] = component(axis, k) * per_norm;
}

INLINE void implicit(const Model& m, Data& d) {
  float h = m.timestep[0];
  implicit_damping(m, d);
  FOR_LANES(i, NJOINT)
    d.qpos[i] += h * (entry(d.qvel, i) += h * (entry(d.qacc, i) + entry(d.search, i)));
  FOR_LANES(body, NFREE) advance_free_body(d, body, h);
  sync();
}
