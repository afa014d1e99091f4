// Two convex pieces, by the separating axis test. The whole warp takes one pair at a time. Nothing
// iterates or is remembered, and a box is a piece like any other.

// The axis of least overlap so far, from the first solid to the second.
struct Axis {
  Vec normal;
  float gap;
  int face_of;        // the solid whose face it is, or -1 for two edges
  unsigned parts[2];  // that face's index, or each one's edge
};

// The faces of one solid's bounding box. That settles most pairs, and all of a real box's faces.
INLINE bool box_separates(const Model& m, HullScratch& h, int side, Axis& axis) {
  const Solid& other = h.solid[1 - side];
  Frame box = h.box, seen = relative(box, other.frame);
  float reach[6] = {-1e30f, -1e30f, -1e30f, -1e30f, -1e30f, -1e30f};
  NO_UNROLL
  FOR_LANES(v, other.parts.vertices) {
    Vec at = transform(seen, own_vertex(m, other, v));
    UNROLL
    for (int k = 0; k < 6; k++) reach[k] = greater(reach[k], component(k < 3 ? -at : at, k % 3));
  }
  Best best;
  UNROLL
  for (int k = 0; k < 6; k++)
    consider(best, -most_of_lanes(reach[k]) - component(h.half, k % 3), k);
  if (is_box(h.solid[side])) {
    Vec normal = axis_of(box, best.index % 3) * (best.index < 3 ? 1 : -1);
    float offset = dot(normal, origin_of(box)) + component(h.half, best.index % 3);
    FOR_LANES(only, 1) h.plane[side] = {normal, offset};
    axis = {side ? -normal : normal, best.value, side, {unsigned(best.index)}};
  }
  return any_lane(best.value >= 0);
}

INLINE void try_faces(const Model& m, HullScratch& h, Axis& axis) {
  NO_UNROLL
  for (int side = 0; side < 2; side++) {
    const Solid &own = h.solid[side], &other = h.solid[1 - side];
    if (any_lane(is_box(own) || axis.gap >= 0)) continue;
    const Tagged* faces = faces_of(m) + own.parts.face;
    Best best;
    NO_UNROLL
    FOR_LANES(f, own.parts.faces) {
      Tagged face = faces[f];
      Vec normal = rotate(own.frame, face.at);
      Vec inwards = -times(unrotate(other.frame, normal), other.size);
      float reach = is_box(other) ? dot(magnitudes(inwards), {1, 1, 1})
                                  : farthest(m, other.parts, inwards).value;
      Vec on_face = vertex_of(m, own, byte_of(face.tag, 0));
      consider(best, dot(normal, origin_of(other.frame) - on_face) - reach, f);
    }
    best = best_of_lanes(best);
    Tagged face = faces[best.index];
    Vec normal = rotate(own.frame, face.at);
    FOR_LANES(only, 1)
      h.plane[side] = {normal, dot(normal, vertex_of(m, own, byte_of(face.tag, 0)))};
    if (best.value > axis.gap)
      axis = {side ? -normal : normal, best.value, side, {unsigned(best.index)}};
  }
  sync();
}

// List each one's edges that could beat the faces, which come within their overlap of the other's
// best face. Returns how many there are, and gives how many are the first's.
INLINE int list_near_edges(const Model& m, HullScratch& h, float gap, int& of_first) {
  int listed = 0;
  NO_UNROLL
  for (int side = 0; side < 2; side++) {
    const Solid& own = h.solid[side];
    Row plane = h.plane[1 - side];
    Vec up = times(unrotate(own.frame, plane.turn), own.size);
    float limit = plane.shift - dot(plane.turn, origin_of(own.frame)) - gap;
    const Tagged* vertices = vertices_of(m) + own.parts.vertex;
    of_first = listed;
    NO_UNROLL
    FOR_ALL_LANES(e, own.parts.edges) {
      unsigned edge = edges_of(m)[own.parts.edge + (e < own.parts.edges ? e : 0)];
      Tagged start = vertices[byte_of(edge, 0)], end = vertices[byte_of(edge, 1)];
      bool is_near = e < own.parts.edges && lesser(dot(start.at, up), dot(end.at, up)) < limit;
      int place = claim(listed, is_near);
      if (is_near) h.edges[place] = e;
    }
  }
  sync();
  return listed;
}

// Each lane takes one edge of the solid that has more listed, against all of the other's.
INLINE void try_edges(const Model& m, HullScratch& h, Axis& axis) {
  int of_first, listed = list_near_edges(m, h, axis.gap, of_first);
  int side = 2 * of_first < listed, many = side ? listed - of_first : of_first;
  const unsigned char *own = h.edges + (side ? of_first : 0), *other = h.edges + (side ? 0 : many);
  const Solid &a = h.solid[side], &b = h.solid[1 - side];
  Frame a_in_b = relative(b.frame, a.frame);
  Axis found = axis;
  found.gap += 1e-7f;
  int turn = 0;
  NO_UNROLL
  FOR_LANES(i, many) {
    unsigned p = edges_of(m)[a.parts.edge + own[i]];
    Vec on_a = own_vertex(m, a, byte_of(p, 0));
    Vec u = rotate(a_in_b, own_vertex(m, a, byte_of(p, 1)) - on_a);
    Vec a0 = rotate(a_in_b, own_normal(m, a, byte_of(p, 2)));
    Vec a1 = rotate(a_in_b, own_normal(m, a, byte_of(p, 3)));
    on_a = transform(a_in_b, on_a);
    NO_UNROLL
    for (int k = 0; k < listed - many; k++) {
      unsigned q = edges_of(m)[b.parts.edge + other[k]];
      Vec on_b = own_vertex(m, b, byte_of(q, 0)), v = own_vertex(m, b, byte_of(q, 1)) - on_b;
      Vec b0 = own_normal(m, b, byte_of(q, 2)), b1 = own_normal(m, b, byte_of(q, 3));
      // Each edge must be its solid's outermost along the axis, which then lies between its faces'.
      if (greater(dot(a0, v) * dot(a1, v), dot(b0, u) * dot(b1, u)) >= 0) continue;
      Vec n = cross(u, v);
      float squared = dot(n, n);
      n = n * (inverse_root(squared) * sign_of(dot(n, a0 + a1)));
      bool counts = dot(n, b0 + b1) < 0 && squared > 1e-6f * dot(u, u) * dot(v, v);
      float gap = dot(n, on_b - on_a);
      if (counts && gap > found.gap) found = {n, gap, -1, {p, q}}, turn = i;
    }
  }
  if (any_lane(found.face_of < 0)) {
    found = from_best_lane(found, {found.gap, turn});
    Vec normal = rotate(b.frame, side ? -found.normal : found.normal);
    unsigned p = found.parts[0], q = found.parts[1];
    axis = {normal, found.gap, -1, {side ? q : p, side ? p : q}};
  }
  sync();
}

// Name the two features that the axis lies between, and the point halfway.
INLINE Touch touch_along(const Model& m, const HullScratch& h, const Axis& axis) {
  Touch touch = {axis.normal, axis.gap};
  if (any_lane(axis.face_of < 0)) {
    const Solid &a = h.solid[0], &b = h.solid[1];
    Vec on_a = vertex_of(m, a, byte_of(axis.parts[0], 0));
    Vec on_b = vertex_of(m, b, byte_of(axis.parts[1], 0));
    Vec u = vertex_of(m, a, byte_of(axis.parts[0], 1)) - on_a;
    Vec wall = cross(vertex_of(m, b, byte_of(axis.parts[1], 1)) - on_b, axis.normal);
    touch.point = on_a + u * clamped(divide(dot(on_b - on_a, wall), dot(u, wall)), 0, 1);
    touch.point += axis.normal * (0.5f * axis.gap);
    touch.feature[0] = edge_feature(axis.parts[0]), touch.feature[1] = edge_feature(axis.parts[1]);
    return touch;
  }
  const Solid &base = h.solid[axis.face_of], &other = h.solid[1 - axis.face_of];
  Vec inwards = axis.face_of ? axis.normal : -axis.normal, local = unrotate(other.frame, inwards);
  Best tip;
  NO_UNROLL
  FOR_LANES(v, other.parts.vertices) consider(tip, dot(own_vertex(m, other, v), local), v);
  tip = best_of_lanes(tip);
  touch.point = vertex_of(m, other, tip.index) + inwards * (0.5f * axis.gap);
  unsigned face = face_feature(faces_of(m)[base.parts.face + axis.parts[0]]);
  touch.feature[0] = axis.face_of ? vertex_feature(tip.index) : face;
  touch.feature[1] = axis.face_of ? face : vertex_feature(tip.index);
  return touch;
}

// Returns whether the two solids overlap. `boxed` is the one that `h.box` holds.
INLINE bool hulls_touch(const Model& m, HullScratch& h, int boxed, Touch& touch) {
  Axis axis = {{}, -1e30f};
  if (box_separates(m, h, boxed, axis)) return false;
  try_faces(m, h, axis);
  if (any_lane(axis.gap >= 0)) return false;
  try_edges(m, h, axis);
  if (any_lane(axis.gap >= 0)) return false;
  touch = touch_along(m, h, axis);
  return true;
}
