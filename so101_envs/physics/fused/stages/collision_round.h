// A sphere, a capsule or a cylinder against a convex piece. Each of the piece's faces, vertices and
// edges suggests the axes along which it could touch, and the widest gap is the true one.

// A segment, swept by a disc across it or by a ball.
struct Round {
  Vec centre, axis;
  float half, disc, ball;
};

INLINE float reach_of(const Round& r, Vec direction) {
  Vec across = cross(r.axis, direction);
  float squared = greater(dot(across, across), 1e-30f);
  return r.half * magnitude(dot(r.axis, direction)) + r.disc * squared * inverse_root(squared) +
         r.ball;
}

INLINE Vec outermost_point(const Round& r, Vec direction) {
  Vec across = cross(cross(r.axis, direction), r.axis);
  across = across * inverse_root(greater(dot(across, across), 1e-30f));
  return r.centre + r.axis * (r.half * sign_of(dot(r.axis, direction))) + across * r.disc +
         direction * r.ball;
}

// The best axis so far, from the round solid to the piece, in the piece's frame.
struct RoundAxis {
  Vec normal;
  float gap = -1e30f;
  unsigned feature = 0;     // the piece's
  bool is_on_side = false;  // and not at an end of the segment
  int turn = 0;
};

INLINE void suggest(RoundAxis& best, const Round& r, Vec normal, Vec on_piece, unsigned feature,
                    bool is_on_side, int turn) {
  float gap = dot(normal, on_piece - r.centre) - reach_of(r, normal);
  if (gap > best.gap) best = {normal, gap, feature, is_on_side, turn};
}

// Seen along an edge, a rim is an ellipse of these half axes. Gives its normal nearest to (x, y).
INLINE void ellipse_normal(float wide, float thin, float& x, float& y) {
  // Newton's method on the tangent of the ellipse's parameter, which only ever rises to its root.
  float flatness = wide * wide - thin * thin, tangent = 0;
  NO_UNROLL
  for (int iteration = 0; iteration < 10; iteration++) {
    float cosine = inverse_root(1 + tangent * tangent);
    float miss = wide * magnitude(x) - (thin * y + flatness * cosine) * tangent;
    float slope = thin * y + flatness * cosine * cosine * cosine;
    if (slope > 1e-20f) tangent = lesser(tangent + divide(miss, slope), 1e6f);
  }
  x = thin * tangent * sign_of(x), y = wide;
}

INLINE void suggest_edge(RoundAxis& best, const Model& m, const Solid& s, const Round& r, int e) {
  unsigned edge = edges_of(m)[s.parts.edge + e];
  Vec start = own_vertex(m, s, byte_of(edge, 0));
  Vec along = normalized(own_vertex(m, s, byte_of(edge, 1)) - start);
  Vec left = own_normal(m, s, byte_of(edge, 2)), right = own_normal(m, s, byte_of(edge, 3));
  Vec across = cross(r.axis, along);
  bool is_parallel = dot(across, across) < 1e-10f;
  if (is_parallel) across = cross(along, cross(start - r.centre, along));
  across = normalized(across);
  Vec rising = cross(along, across);
  rising = rising * sign_of(dot(rising, r.axis));
  float thin = r.disc * greater(magnitude(dot(r.axis, along)), 1e-4f);
  NO_UNROLL
  for (int end = -1; end <= 1; end++) {  // and between the ends, the side
    Vec normal = across * -sign_of(dot(across, left + right));
    if (end) {
      Vec apart = start - r.centre - r.axis * (end * r.half);
      float x = dot(apart, across), y = end * dot(apart, rising);
      if (r.disc > 0) ellipse_normal(r.disc, thin, x, y);
      normal = normalized(across * x + rising * (end * y));
    }
    // The edge must be the piece's outermost, so the axis lies between its faces' normals.
    if (dot(cross(left, normal), cross(normal, right)) >= 0 && dot(normal, left + right) < 0) {
      float hair = is_parallel && !end ? 2e-8f : 0;  // so that its middle wins over its ends
      suggest(best, r, normal, start + normal * hair, edge_feature(edge), !end, 256 + e);
    }
  }
}

// The point of a feature that a round solid's side comes nearest to, or else the solid's own.
INLINE Vec halfway_point(const Model& m, const Solid& s, const Round& r, const RoundAxis& axis) {
  int count = byte_of(axis.feature, 3);
  if (count > 1 && !axis.is_on_side) {
    return outermost_point(r, axis.normal) + axis.normal * (0.5f * axis.gap);
  }
  Vec point = own_vertex(m, s, byte_of(axis.feature, 0));
  Vec along = own_vertex(m, s, byte_of(axis.feature, 1)) - point, wall = cross(r.axis, axis.normal);
  float rate = dot(along, wall), share = divide(dot(r.centre - point, wall), rate);
  if (rate * rate < 1e-10f * dot(along, along)) {  // they are parallel
    share = divide(dot(r.centre - point, along), dot(along, along));
  }
  return point + along * (count > 1 ? clamped(share, 0, 1) : 0) - axis.normal * (0.5f * axis.gap);
}

// Returns whether they overlap. A cylinder's feature is the cap of a prism, if it touches by one.
INLINE bool round_touches(const Model& m, const Round& in_world, const Solid& s, Touch& touch) {
  Round r = in_world;
  r.centre = unrotate(s.frame, r.centre - origin_of(s.frame)), r.axis = unrotate(s.frame, r.axis);
  RoundAxis best;
  NO_UNROLL
  FOR_LANES(f, s.parts.faces) {
    Tagged face = faces_of(m)[s.parts.face + f];
    suggest(best, r, -face.at, own_vertex(m, s, byte_of(face.tag, 0)), face_feature(face), false,
            f);
  }
  if (any_lane(best.gap >= 0)) return false;
  NO_UNROLL
  FOR_LANES(i, s.parts.vertices + 2) {  // each vertex, and then the two ends
    int end = i - s.parts.vertices;
    Vec apart = own_vertex(m, s, end < 0 ? i : 0) - r.centre;
    float along = dot(apart, r.axis),
          nearest = r.disc > 0 ? along : clamped(along, -r.half, r.half);
    Vec normal = end < 0 ? normalized(apart - r.axis * nearest) : r.axis * (end ? 1 : -1);
    int tip = farthest(m, s.parts, -times(normal, s.size)).index;
    suggest(best, r, normal, own_vertex(m, s, tip), vertex_feature(tip), end < 0, 128 + i);
  }
  if (any_lane(best.gap >= 0)) return false;
  NO_UNROLL
  FOR_LANES(e, s.parts.edges) suggest_edge(best, m, s, r, e);
  best = from_best_lane(best, {best.gap, best.turn});
  if (any_lane(best.gap >= 0)) return false;

  int cap = dot(best.normal, r.axis) > 0 ? PRISM_SIDES : 0;
  touch = {rotate(s.frame, best.normal), best.gap,
           transform(s.frame, halfway_point(m, s, r, best))};
  touch.feature[0] = r.disc > 0 && !best.is_on_side ? feature_of(cap, cap + 1, cap + 2, 3) : 0;
  touch.feature[1] = best.feature;
  return true;
}
