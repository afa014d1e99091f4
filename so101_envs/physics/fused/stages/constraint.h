// mj_makeConstraint and mj_island. No Jacobian is stored: a row's value comes from the spatial
// motions of the contact's two links.

// The friction coefficient and the world's axis of one of a contact's dimensions after the normal.
INLINE float friction_of(const Model& m, const Contact& c, int k) {
  const Pair& pair = m.pair[c.pair];
  return k < 3              ? c.friction
         : k >= pair.condim ? 0
         : k == 3           ? pair.spin_friction
                            : pair.roll_friction;
}
INLINE Vec axis_of(const Contact& c, int k) {
  return k % 3 == 0 ? c.normal : k % 3 == 1 ? c.tangent : cross(c.normal, c.tangent);
}

// The second link's motion at the contact less the first's, in the terms of `Contact::residual`.
INLINE void project(const Model& m, const Data& d, const Contact& c, const Spatial* motions,
                    float* out) {
  Spatial relative = {};
  UNROLL
  for (int side = 0; side < 2; side++) {
    int link = c.links >> 8 * side & 255;
    float sign = !moves(link) ? 0.f : side ? 1.f : -1.f;
    link = moves(link) ? link : 0;
    Spatial motion = motions[last_lane_of_link(link)];
    motion.linear = motion_at(motion, c.point - origin_of_tree(d, tree_of_link(link)));
    add_scaled(relative, motion, sign);
  }
  out[0] = dot(c.normal, relative.linear);
  UNROLL
  for (int k = 1; k < CONDIM; k++) {
    out[k] = friction_of(m, c, k) * dot(axis_of(c, k), k < 3 ? relative.linear : relative.angular);
  }
}

// As mju_makeFrame chooses it.
INLINE Vec tangent_to(Vec normal, Vec hint) {
  if (!HAS_ROUND_GEOMS || dot(hint, hint) < 0.25f) hint = unit(magnitude(normal.y) < 0.5f ? 1 : 2);
  Vec tangent = cross(normal, cross(hint, normal));
  if (HAS_ROUND_GEOMS && dot(tangent, tangent) < 1e-12f)
    tangent = cross(normal, cross(unit(0), normal));
  return normalized(tangent);
}

// Returns its number of rows.
INLINE int instantiate_contact(const Model& m, Data& d, const Contacts& contacts, int index) {
  Contact c = contacts.at[index];
  Pair pair = m.pair[c.pair];
  c.tangent = tangent_to(c.normal, c.tangent);
  c.friction =
      greater(d.geom[pair.friction_geom[0]].friction, d.geom[pair.friction_geom[1]].friction);
  float squared = c.friction * c.friction, imp = impedance(pair.softness, c.distance);
  float invweight = d.geom[pair.geom[0]].invweight + d.geom[pair.geom[1]].invweight;
  c.weight = row_weight(imp, invweight * (1 + squared) * 2 * squared * m.per_impratio[0]);
  float velocity[CONDIM];
  project(m, d, c, d.cvel, velocity);
  project(m, d, c, d.cacc, c.residual);
  UNROLL
  for (int k = 0; k < CONDIM; k++) c.residual[k] += pair.softness.b * velocity[k];
  c.residual[0] += pair.softness.k * imp * c.distance;
  Contact& kept = contacts.at[index];
  kept.weight = c.weight, kept.tangent = c.tangent, kept.friction = c.friction;
  UNROLL
  for (int k = 0; k < CONDIM; k++) kept.residual[k] = c.residual[k];

  if (index == 0 || contacts.at[index - 1].links != c.links) {
    unsigned* word = contacts.of_tree + index / 32 * NTREE;
    if (moves(c.links & 255)) set_bits(word[tree_of_link(c.links & 255)], 1u << index % 32);
    if (moves(c.links >> 8)) set_bits(word[tree_of_link(c.links >> 8)], 1u << index % 32);
  }
  return 2 * (pair.condim - 1);
}

// Returns their number of rows.
INLINE int instantiate_friction_and_limit(const Model& m, Data& d, int i) {
  float speed = entry(d.qvel, i), invweight = d.joint[i].invweight, loss = d.joint[i].frictionloss;
  Softness friction = m.friction_softness[i], limit = m.limit_softness[i];
  float above = d.qpos[i] - m.limit_low[i], below = m.limit_high[i] - d.qpos[i];
  float distance = lesser(above, below), sign = above < below ? 1.f : -1.f,
        imp = impedance(limit, distance);
  d.rows[i] = {loss > 0 ? row_weight(friction.low, invweight) : 0,
               -friction.b * speed,
               loss,
               distance < 0 ? row_weight(imp, invweight) : 0,
               sign,
               -limit.b * sign * speed - limit.k * imp * lesser(distance, 0)};
  return (loss > 0) + (distance < 0);
}

// The led joint follows a quartic of its leader.
INLINE void instantiate_equality(const Model& m, Data& d, int e) {
  int led = m.equality_led[e], leader = m.equality_leader[e];
  float travel = d.qpos[leader] - m.qpos0[leader], wanted = 0, slope = 0;
  UNROLL
  for (int k = 4; k >= 0; k--) {
    slope = slope * travel + wanted, wanted = wanted * travel + m.equality_polynomial[5 * e + k];
  }
  Softness softness = m.equality_softness[e];
  float error = d.qpos[led] - m.qpos0[led] - wanted, imp = impedance(softness, error);
  float speed = entry(d.qvel, led) - slope * entry(d.qvel, leader);
  float weight = row_weight(imp, d.joint[led].invweight + d.joint[leader].invweight);
  d.equality[e] = {weight, -softness.b * speed - softness.k * imp * error, slope};
}

// Returns the number of rows, as MuJoCo counts `nefc`.
INLINE int make_constraint(const Model& m, Data& d, const Contacts& contacts, int ncon) {
  FOR_LANES(i, (ncon + 31) / 32 * NTREE) contacts.of_tree[i] = 0;
  link_accelerations(m, d, d.qacc);
  int rows = 0;
  FOR_LANES(i, NJOINT) rows += instantiate_friction_and_limit(m, d, i);
  FOR_LANES(e, NEQ) instantiate_equality(m, d, e);
  FOR_LANES(i, ncon) rows += instantiate_contact(m, d, contacts, i);
  sync();
  return NEQ + int(sum_of_lanes(float(rows)));
}

// Trees that share a contact are in one island. Returns the most trees that any island has.
INLINE int island(Data& d, const Contacts& contacts, int ncon) {
  unsigned members[NTREE];
  UNROLL
  for (int a = 0; a < NTREE; a++) members[a] = 1u << a;
  for (int word = 0; word * 32 < ncon; word++) {
    const unsigned* bits = contacts.of_tree + word * NTREE;
    UNROLL
    for (int a = 0; a < NTREE; a++) {
      UNROLL
      for (int b = 0; b < a; b++) {
        if (bits[a] & bits[b]) members[a] |= 1u << b, members[b] |= 1u << a;
      }
    }
  }
  int most = 1;
  UNROLL
  for (int via = 0; via < NTREE; via++) {
    UNROLL
    for (int a = 0; a < NTREE; a++) members[a] |= members[a] >> via & 1 ? members[via] : 0;
  }
  UNROLL
  for (int a = 0; a < NTREE; a++) {
    FOR_LANES(only, 1) d.island[a] = members[a];
    most = count_bits(members[a]) > most ? count_bits(members[a]) : most;
  }
  sync();
  return most;
}
