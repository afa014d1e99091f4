// mj_kinematics and mj_comPos: each link's frame, and each lane's axis of motion.

INLINE void kinematics(const Model& m, Data& d) {
  // A hinge's transform is linear in its sine and cosine, and a slide's in its travel.
  FOR_LANES_ALIKE(i, 3 * NJOINT) {
    int joint = i / 3, r = i % 3;
    float travel = d.qpos[joint] - m.qpos0[joint], s, c;
    sine_and_cosine(travel, s, c);
    s = m.is_slide[joint] ? travel : s;
    Row fixed = m.joint_fixed[joint].row[r];
    Row by_sine = m.joint_by_sine[joint].row[r], by_cosine = m.joint_by_cosine[joint].row[r];
    d.joint_frame[joint].row[r] = {fixed.turn + by_sine.turn * s + by_cosine.turn * c,
                                   fixed.shift + by_sine.shift * s + by_cosine.shift * c};
  }
  FOR_LANES_ALIKE(i, NFREE) d.link[NJOINT + i] = frame_of_pose(d.qpos + NJOINT + 7 * i);
  sync();

  // A row of a product needs only that row of its left factor, so three lanes walk the arm.
  FOR_LANES_ALIKE(r, 3) {
    Row row = {unit(r), 0};
    UNROLL
    for (int joint = 0; joint < NJOINT; joint++) {
      if (parent_of(joint) != joint - 1) {
        row = d.link[parent_of(joint) < 0 ? WORLD : parent_of(joint)].row[r];
      }
      d.link[joint].row[r] = row = row * d.joint_frame[joint];
    }
  }
  sync();

  FOR_LANES_ALIKE(i, NLANE) {
    Frame frame = d.link[m.axis_link[i]];
    Spatial local = m.axis[i];
    Vec angular = rotate(frame, local.angular), linear = rotate(frame, local.linear);
    d.cdof[i] = {angular, i < BLOCK ? linear + cross(origin_of(frame), angular) : linear};
  }
  sync();
}

// The sum of the given axes of a lane's tree, each times its entry of a vector.
INLINE Spatial combine(const Spatial* axes, const Block* vector, int lane, unsigned chosen) {
  int tree = lane / BLOCK;
  Block amounts = vector[tree];
  Spatial sum = {};
  UNROLL
  for (int j = 0; j < BLOCK; j++) {
    add_scaled(sum, axes[tree * BLOCK + j], chosen >> j & 1 ? amounts.at[j] : 0.f);
  }
  return sum;
}

// Each link's spatial acceleration for a vector of joint accelerations, into `cacc`.
INLINE void link_accelerations(const Model& m, Data& d, const Block* vector) {
  FOR_LANES_ALIKE(i, NLANE) d.cacc[i] = combine(d.cdof, vector, i, m.moved_by[i]);
  sync();
}
