// The cost that the solver minimises, as in mj_constraintUpdate: its gradient and its Hessian.

// A row's share of the cost's slope and curvature, and which piece of the cost it is on.
struct Slope {
  float slope, curvature;
  int state;
};

INLINE Slope joint_cost(const JointRows& rows, float qacc) {
  float friction = rows.friction_weight * (qacc - rows.friction_aref);
  float beyond = rows.limit_sign * qacc - rows.limit_aref,
        limit = beyond < 0 ? rows.limit_weight : 0;
  int sliding = friction >= rows.frictionloss ? 1 : friction <= -rows.frictionloss ? 2 : 0;
  return {
      clamped(friction, -rows.frictionloss, rows.frictionloss) + limit * beyond * rows.limit_sign,
      (sliding ? 0 : rows.friction_weight) + limit, sliding + (limit > 0 ? 4 : 0)};
}

INLINE float weight_of(const Model& m, const Contact& c, int k) {
  return k < 3 || k < m.pair[c.pair].condim ? c.weight : 0;
}

INLINE Response respond(const Model& m, const Data& d, const Contact& c) {
  // First at the contact's point. `tilt` and `twist` tie the other dimensions to the normal.
  Symmetric stiffness = {}, turning = {};
  Vec force = {}, torque = {}, tilt = {}, twist = {};
  float normal_force = 0, normal_stiffness = 0;
  UNROLL
  for (int k = 1; k < CONDIM; k++) {
    float plus = c.residual[0] + c.residual[k], minus = c.residual[0] - c.residual[k];
    float on_plus = plus < 0 ? weight_of(m, c, k) : 0,
          on_minus = minus < 0 ? weight_of(m, c, k) : 0;
    normal_force += on_plus * plus + on_minus * minus, normal_stiffness += on_plus + on_minus;
    Vec axis = axis_of(c, k) * friction_of(m, c, k);
    (k < 3 ? force : torque) += axis * (on_plus * plus - on_minus * minus);
    (k < 3 ? tilt : twist) += axis * (on_plus - on_minus);
    add_outer(k < 3 ? stiffness : turning, axis * (on_plus + on_minus), axis);
  }
  force += c.normal * normal_force;
  add_outer(stiffness, c.normal * normal_stiffness + tilt, c.normal);
  add_outer(stiffness, c.normal, tilt);

  // Then about the anchor, with a column for a turn about each axis.
  Vec lever = c.point - anchor_of(d, c.links), turned[3];
  Response r = {{}, stiffness, {cross(lever, force) + torque, force}};
  Vec moved[3] = {{0, -lever.z, lever.y}, {lever.z, 0, -lever.x}, {-lever.y, lever.x, 0}};
  UNROLL
  for (int k = 0; k < 3; k++) {
    r.coupling[k] = stiffness * moved[k];
    if (CONDIM > 3) r.coupling[k] += c.normal * component(twist, k);
    turned[k] = cross(lever, r.coupling[k]);
    if (CONDIM > 3) turned[k] += twist * dot(c.normal, moved[k]) + turning * unit(k);
  }
  r.angular = {turned[0].x, turned[1].y, turned[2].z, turned[0].y, turned[0].z, turned[1].z};
  return r;
}

// Leave the response of each whole group in its first contact.
INLINE void update_responses(const Model& m, const Data& d, const Contacts& contacts, int ncon) {
  FOR_LANES(i, ncon) contacts.at[i].response = respond(m, d, contacts.at[i]);
  sync();
  PerLane<float> sum;
  FOR_LANES_ALIKE(word, RESPONSE_WORDS) sum[word] = 0;
  // Four at a time, from the last, so that their loads overlap.
  NO_UNROLL
  for (int base = (ncon - 1) & ~3; base >= 0; base -= 4) {
    unsigned firsts = 0;
    UNROLL
    for (int t = 0; t < NTREE; t++) firsts |= contacts.of_tree[base / 32 * NTREE + t] >> base % 32;
    FOR_LANES(word, RESPONSE_WORDS) {
      float part[4];
      UNROLL
      for (int k = 0; k < 4; k++) part[k] = base + k < ncon ? contacts.at[base + k].words[word] : 0;
      UNROLL
      for (int k = 3; k >= 0; k--) {
        sum[word] += part[k];
        if (firsts >> k & 1) contacts.at[base + k].words[word] = sum[word], sum[word] = 0;
      }
    }
  }
  sync();
}

// The part of the cost that is always quadratic: the mass matrix, and any equalities.
INLINE Block quadratic_row(const Model& m, const Data& d, int i, float& force) {
  Block row = d.inertia[i];
  force = d.qfrc_smooth[i];
  for (int e = 0; e < NEQ; e++) {
    Equality equality = d.equality[e];
    int led = m.equality_led[e], leader = m.equality_leader[e];
    float own = equality.weight * (i == led ? 1 : i == leader ? -equality.slope : 0);
    force += own * equality.aref;
    UNROLL
    for (int j = 0; j < NJOINT; j++)
      row.at[j] += own * (j == led ? 1 : j == leader ? -equality.slope : 0);
  }
  return row;
}

INLINE float dot(const Block& a, const Block& b) {
  float sum = 0;
  UNROLL
  for (int j = 0; j < BLOCK; j++) sum += a.at[j] * b.at[j];
  return sum;
}

INLINE Spatial operator*(const Response& r, const Spatial& v) {
  Vec turning = {dot(r.coupling[0], v.linear), dot(r.coupling[1], v.linear),
                 dot(r.coupling[2], v.linear)};
  Vec pushing =
      r.coupling[0] * v.angular.x + r.coupling[1] * v.angular.y + r.coupling[2] * v.angular.z;
  return {r.angular * v.angular + turning, r.linear * v.linear + pushing};
}

// Fill in lane i's row of the Hessian, and return its gradient. `gauss` gets the quadratic part's.
// Each lane visits only its own tree's groups, so a resting object costs the arm nothing.
INLINE float update_gradient(const Model& m, const Data& d, const Contacts& contacts, int ncon,
                             int i, HessianRow& hessian, float& gauss) {
  int tree = i / BLOCK;
  float force;
  Block own = quadratic_row(m, d, i, force), of_arm = {};
  Slope joint = i < NJOINT ? joint_cost(d.rows[i], d.qacc[0].at[i]) : Slope{};
  gauss = dot(own, d.qacc[tree]) - force;
  float gradient = gauss + joint.slope;

  Spatial axis = d.cdof[i], on_object[NTREE] = {};  // what a unit acceleration of this lane draws
  Vec origin = origin_of_tree(d, tree);
  NO_UNROLL
  for (int word = 0; word * 32 < ncon; word++) {
    for (unsigned left = contacts.of_tree[word * NTREE + tree]; left; left &= left - 1) {
      const Contact& group = contacts.at[word * 32 + lowest_bit(left)];
      Response response = group.response;
      unsigned first = m.link_lanes[group.links & 255], second = m.link_lanes[group.links >> 8];
      auto sign = [&](int lane) { return bit_as_float(second, lane) - bit_as_float(first, lane); };
      Vec anchor = anchor_of(d, group.links);
      Spatial moved = {axis.angular * sign(i), motion_at(axis, anchor - origin) * sign(i)};
      Spatial wrench = response * moved;
      auto about = [&](int other) -> Spatial {
        return {wrench.angular + cross(anchor - origin_of_tree(d, other), wrench.linear),
                wrench.linear};
      };
      gradient += dot(moved, response.wrench);
      UNROLL
      for (int t = 1; t < NTREE; t++) add_scaled(on_object[t], about(t), sign(t * BLOCK));
      if ((first | second) & ((1u << BLOCK) - 1)) {
        UNROLL
        for (int j = 0; j < NJOINT; j++) of_arm.at[j] += sign(j) * dot(d.cdof[j], about(0));
      }
    }
  }

  UNROLL
  for (int j = 0; j < NJOINT; j++) of_arm.at[j] += j == i ? joint.curvature : 0;
  UNROLL
  for (int t = 0; t < NTREE; t++) {
    Block block = of_arm;
    if (t > 0) {
      Vec push = on_object[t].linear, turn = unrotate(d.link[NJOINT + t - 1], on_object[t].angular);
      block = {{push.x, push.y, push.z, turn.x, turn.y, turn.z}};
    }
    UNROLL
    for (int j = 0; j < BLOCK; j++)
      hessian.of_tree[t].at[j] = block.at[j] + (t == tree ? own.at[j] : 0);
  }
  return gradient;
}
