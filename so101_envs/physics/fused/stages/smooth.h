// mj_comVel, mj_crb and mj_rne: velocities, the mass matrix, and the bias force with gravity.

INLINE void com_vel(const Model& m, Data& d) {
  FOR_LANES_ALIKE(i, NLANE) {
    // An axis moves with the link that it is fixed in. A free joint's three turning axes then
    // gain terms that cancel in the sum, and its sliding axes are fixed in the world.
    Spatial velocity = d.cvel[i] = combine(d.cdof, d.qvel, i, m.moved_by[i]);
    d.smooth.cdof_dot[i] = m.axis_link[i] == WORLD ? Spatial{} : cross_motion(velocity, d.cdof[i]);
  }
  sync();
}

INLINE Inertia link_inertia(const Data& d, int link) {
  Frame frame = d.link[link];
  Mass own = d.mass[link];
  Vec centre = link < NJOINT ? transform(frame, own.centre) : rotate(frame, own.centre);
  Symmetric rotational = rotated(frame, own.inertia);
  add_point(rotational, own.mass, centre);
  return {rotational, centre * own.mass, own.mass};
}

INLINE void crb_and_rne(const Model& m, Data& d) {
  FOR_LANES_ALIKE(i, NLANE) {
    Inertia inertia = link_inertia(d, m.lane_link[i]);
    Spatial velocity = d.cvel[i];
    Spatial acceleration = combine(d.smooth.cdof_dot, d.qvel, i, m.moved_by[i]);
    acceleration.linear = acceleration.linear - m.gravity[0];
    Spatial wrench = inertia * acceleration;
    add_scaled(wrench, cross_force(velocity, inertia * velocity), 1);
    d.smooth.composite[i] = {inertia, wrench};
  }
  sync();

  FOR_LANES_ALIKE(i, NLANE) {
    int first = i / BLOCK * BLOCK, own = i - first;
    unsigned carried = m.carries[i];
    Composite whole = {};
    UNROLL
    for (int j = 0; j < BLOCK; j++) {
      Composite part = d.smooth.composite[first + j];
      float share = bit_as_float(carried, j);
      UNROLL
      for (int k = 0; k < 16; k++) {
        reinterpret_cast<float*>(&whole)[k] += share * reinterpret_cast<float*>(&part)[k];
      }
    }
    Spatial axis = d.cdof[i], momentum = whole.inertia * axis;
    d.qfrc_smooth[i] = -dot(axis, whole.wrench);

    // A lane works out its entries with itself and the lanes before it, and writes both halves.
    // Padding gets a 1 on the diagonal, so that it solves to 0.
    unsigned above = m.moved_by[i];
    float diagonal = !above ? 1 : i < NJOINT ? d.mass[i].armature : 0;
    UNROLL
    for (int j = 0; j < BLOCK; j++) {
      float value = bit_as_float(above, j) * dot(d.cdof[first + j], momentum);
      value += j == own ? diagonal : 0;
      if (j <= own) d.inertia[i].at[j] = d.inertia[first + j].at[own] = value;
    }
  }
  sync();
}
