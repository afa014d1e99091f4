// The cost that the solver minimises, as in mj_constraintUpdate: its gradient and its Hessian.

// A row's share of the cost's slope and curvature, and which piece of the cost it is on.
struct Slope { float slope, curvature; int state; };

INLINE Slope joint_cost(const JointRows& rows, float qacc) {
  float friction = rows.friction_weight * (qacc - rows.friction_aref);
  float beyond = rows.limit_sign * qacc - rows.limit_aref, limit = beyond < 0 ? rows.limit_weight : 0;
  int sliding = friction >= rows.frictionloss ? 1 : friction <= -rows.frictionloss ? 2 : 0;
  return {clamped(friction, -rows.frictionloss, rows.frictionloss) + limit * beyond * rows.limit_sign,
          (sliding ? 0 : rows.friction_weight) + limit, sliding + (limit > 0 ? 4 : 0)};
}

INLINE float weight_of(const Model& m, const Contact& c, int k) {
  return k < 3 || k < m.pair[c.pair].condim ? c.weight : 0;
}

template <bool TURNS> INLINE void respond(const Model& m, const Contact& c, ResponseOf<TURNS>& out) {
  ResponseOf<TURNS> r = {};
  float normal_force = 0, normal_stiffness = 0;
  Vec coupling = {};
  UNROLL for (int k = 1; k < CONDIM; k++) {
    float plus = c.residual[0] + c.residual[k], minus = c.residual[0] - c.residual[k];
    float on_plus = plus < 0 ? weight_of(m, c, k) : 0, on_minus = minus < 0 ? weight_of(m, c, k) : 0;
    normal_force += on_plus * plus + on_minus * minus, normal_stiffness += on_plus + on_minus;
    Vec axis = axis_of(c, k) * friction_of(m, c, k), push = axis * (on_plus * plus - on_minus * minus);
    if (k < 3) {
      r.force += push, coupling += axis * (on_plus - on_minus);
      add_outer(r.stiffness, axis * (on_plus + on_minus), axis);
    } else if constexpr (TURNS) {
      r.torque += push, r.coupling += axis * (on_plus - on_minus);
      add_outer(r.turning_stiffness, axis * (on_plus + on_minus), axis);
    }
  }
  r.force += c.normal * normal_force;
  add_outer(r.stiffness, c.normal * normal_stiffness + coupling, c.normal);
  add_outer(r.stiffness, c.normal, coupling);
  out = r;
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
    UNROLL for (int j = 0; j < NJOINT; j++) row.at[j] += own * (j == led ? 1 : j == leader ? -equality.slope : 0);
  }
  return row;
}

INLINE float dot(const Block& a, const Block& b) {
  float sum = 0;
  UNROLL for (int j = 0; j < BLOCK; j++) sum += a.at[j] * b.at[j];
  return sum;
}

// `wrench` is what a unit acceleration of lane i draws from the contacts between two links.
INLINE void add_to_hessian(const Model& m, Data& d, int i, int links, Spatial wrench, Vec origin) {
  NO_UNROLL for (int side = moves(links & 255) ? 0 : 1; side < 2; side++) {
    int link = links >> 8 * side & 255, tree = tree_of_link(link);
    if (!moves(link)) continue;
    Spatial there = {wrench.angular + cross(origin - origin_of_tree(d, tree), wrench.linear), wrench.linear};
    unsigned lanes = m.link_lanes[link] >> tree * BLOCK;
    float sign = side ? 1.f : -1.f;
    Block block = d.solver.hessian[i].of_tree[tree];
    UNROLL for (int j = 0; j < BLOCK; j++) {
      block.at[j] += (lanes >> j & 1 ? sign : 0.f) * dot(d.cdof[tree * BLOCK + j], there);
    }
    d.solver.hessian[i].of_tree[tree] = block;
  }
}

// Add one contact's part of a lane's gradient, and of its wrench.
template <bool TURNS>
INLINE void add_contact(const Contact& c, const ResponseOf<TURNS>& r, int i, const Spatial& axis, Vec origin,
                        float& gradient, Spatial& wrench) {
  float sign = bit_as_float(c.lanes[1], i) - bit_as_float(c.lanes[0], i);
  Vec lever = c.point - origin, moved = motion_at(axis, lever) * sign, force = r.stiffness * moved;
  gradient += dot(moved, r.force);
  if constexpr (TURNS) {
    Vec turned = axis.angular * sign;
    gradient += dot(turned, r.torque);
    force += c.normal * dot(r.coupling, turned);
    wrench.angular += r.coupling * dot(c.normal, moved) + r.turning_stiffness * turned;
  }
  wrench.angular += cross(lever, force), wrench.linear += force;
}

// Fill in lane i's row of the Hessian, and return its gradient. `gauss` gets the quadratic part's.
// Each lane visits only its own tree's contacts, so a resting object costs the arm nothing.
INLINE float update_gradient(const Model& m, Data& d, const Contacts& contacts, int ncon, int i, float& gauss) {
  int tree = i / BLOCK, links = 0;
  float force;
  Block row = quadratic_row(m, d, i, force);
  Slope joint = i < NJOINT ? joint_cost(d.rows[i], entry(d.qacc, i)) : Slope{};
  gauss = dot(row, d.qacc[tree]) - force;
  UNROLL for (int j = 0; j < NJOINT; j++) row.at[j] += j == i ? joint.curvature : 0;
  UNROLL for (int other = 0; other < NTREE; other++) d.solver.hessian[i].of_tree[other] = {};
  d.solver.hessian[i].of_tree[tree] = row;

  float gradient = gauss + joint.slope;
  Spatial axis = d.cdof[i];
  Vec origin = origin_of_tree(d, tree);
  for (int word = 0; word * 32 < ncon; word++) {
    const Contact* some = contacts.at + word * 32;
    // The contacts between two links lie together, and reach the Hessian as one wrench.
    for (unsigned left = contacts.of_tree[word * NTREE + tree]; left;) {
      Spatial wrench = {};
      links = some[lowest_bit(left)].links;
      do {
        const Contact& c = some[lowest_bit(left)];
        add_contact(c, c.response, i, axis, origin, gradient, wrench);
        left &= left - 1;
      } while (left && some[lowest_bit(left)].links == links);
      add_to_hessian(m, d, i, links, wrench, origin);
    }
  }
  return gradient;
}
