// mj_solNewton. The cost is quadratic between the points at which a row turns on or off, so a whole
// Newton step that passes none of them lands on the minimum, and needs no iteration to confirm it.

// Work out how each contact's residual changes along `search`. Returns whether, by the end of a
// whole step, any row is on another piece of its cost.
INLINE bool prepare_search(const Model& m, Data& d, const Contacts& contacts, int ncon) {
  link_accelerations(m, d, d.search);
  bool switches = false;
  FOR_LANES(i, ncon) {
    Contact& c = contacts.at[i];
    float change[CONDIM];
    project(m, d, c, d.cacc, change);
    UNROLL
    for (int k = 1; k < CONDIM; k++) {
      float plus = c.residual[0] + c.residual[k], minus = c.residual[0] - c.residual[k];
      switches |= (plus < 0) != (plus + change[0] + change[k] < 0);
      switches |= (minus < 0) != (minus + change[0] - change[k] < 0);
    }
    UNROLL
    for (int k = 0; k < CONDIM; k++) c.change[k] = change[k];
  }
  FOR_LANES_ALIKE(i, NJOINT) {
    float qacc = entry(d.qacc, i);
    switches |=
        joint_cost(d.rows[i], qacc).state != joint_cost(d.rows[i], qacc + entry(d.search, i)).state;
  }
  return any_lane(switches);
}

// Find the share of `search` at which the cost is least, by Newton's method within a bracket.
INLINE float linesearch(const Model& m, Data& d, const Contacts& contacts, int ncon,
                        PerLane<float>& gauss, float first_slope) {
  PerLane<float> bend;
  FOR_LANES_ALIKE(i, NLANE) {
    float force;
    bend[i] = dot(quadratic_row(m, d, i, force), d.search[i / BLOCK]);
  }
  float step = 1, low = 0, high = 1e30f, least_slope = -m.ls_tolerance[0] * first_slope;
  NO_UNROLL
  for (int tries = m.ls_iterations[0]; tries > 0; tries--) {
    float slope = 0, curvature = 0;
    FOR_LANES(i, NLANE) {
      float rate = entry(d.search, i);
      Slope joint = i < NJOINT ? joint_cost(d.rows[i], entry(d.qacc, i) + step * rate) : Slope{};
      slope += rate * (gauss[i] + step * bend[i] + joint.slope);
      curvature += rate * (bend[i] + rate * joint.curvature);
    }
    FOR_LANES(i, ncon) {
      const Contact& c = contacts.at[i];
      UNROLL
      for (int row = 2; row < 2 * CONDIM; row++) {
        float sign = row % 2 ? -1.f : 1.f, rate = c.change[0] + sign * c.change[row / 2];
        float residual = c.residual[0] + sign * c.residual[row / 2] + step * rate;
        float weighted = residual < 0 ? weight_of(m, c, row / 2) * rate : 0;
        slope += weighted * residual, curvature += weighted * rate;
      }
    }
    slope = sum_of_lanes(slope), curvature = sum_of_lanes(curvature);
    if (any_lane(magnitude(slope) < least_slope)) break;
    (slope < 0 ? low : high) = step;
    step -= divide(slope, curvature);
    if (!(step > low && step < high)) step = 0.5f * (low + lesser(high, 2 * low + 1));
  }
  return step;
}

// Rounding leaves about this share of a step's improvement undone.
constexpr float ROUNDING = 1e-7f;

// Improve `qacc`, which holds the warm start. Returns the iterations that it took to converge, or
// one more than the limit.
INLINE int solve(const Model& m, Data& d, const Contacts& contacts, int ncon) {
  int trees = island(d, contacts, ncon), iteration = 1, limit = m.iterations[0];
  float least_improvement = m.least_improvement[0];
  NO_UNROLL
  for (; iteration <= limit; iteration++) {
    update_responses(m, d, contacts, ncon);
    PerLane<HessianRow> hessian;
    PerLane<float> gradient, gauss;
    FOR_LANES_ALIKE(i, NLANE)
      gradient[i] = update_gradient(m, d, contacts, ncon, i, hessian[i], gauss[i]);
    if (NTREE == 1 || any_lane(trees == 1)) {
      newton_direction<1>(d, hessian, gradient);
    } else if (NTREE == 2 || any_lane(trees == 2)) {
      newton_direction < NTREE<2 ? 1 : 2>(d, hessian, gradient);
    } else {
      newton_direction<NTREE>(d, hessian, gradient);
    }
    float slope = 0;
    FOR_LANES(i, NLANE) slope += gradient[i] * entry(d.search, i);
    slope = sum_of_lanes(slope);
    if (any_lane(slope >= 0)) break;

    bool switches = prepare_search(m, d, contacts, ncon);
    float step = switches ? linesearch(m, d, contacts, ncon, gauss, slope) : 1;
    FOR_LANES(i, NLANE) entry(d.qacc, i) += step * entry(d.search, i);
    sync();
    if (!any_lane(-0.5f * slope * (switches ? 1 : ROUNDING) >= least_improvement)) break;
    FOR_LANES(i, ncon) {
      Contact& c = contacts.at[i];
      UNROLL
      for (int k = 0; k < CONDIM; k++) c.residual[k] += step * c.change[k];
    }
  }
  return iteration;
}
