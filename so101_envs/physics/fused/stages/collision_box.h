// Box against box, with the contacts that mjc_BoxBox chooses.
//
// The separating axis test names the axis of least overlap: 0 to 2 are the first box's faces, 3 to
// 5 the second's, and 6 + 3 i + j is the first's edge i across the second's edge j.

constexpr int SEPARATE = 15;

// `b` is the second box in the first one's frame.
INLINE int separating_axis(Vec size_a, const Frame& b, Vec size_b) {
  float slack = 1e-6f * dot(size_a + size_b, {1, 1, 1}), face_gap = -1e30f;
  Vec at = origin_of(b);
  int face = 0;
  UNROLL
  for (int k = 0; k < 6; k++) {
    Vec axis = k < 3 ? b.row[k % 3].turn : axis_of(b, k % 3);
    float gap =
        k < 3 ? magnitude(component(at, k)) - component(size_a, k) - dot(magnitudes(axis), size_b)
              : magnitude(dot(at, axis)) - component(size_b, k - 3) - dot(magnitudes(axis), size_a);
    if (gap > face_gap) face_gap = gap, face = k;
  }
  if (!(face_gap <= slack)) return SEPARATE;

  float best = face_gap;
  int edge = -1;
  UNROLL
  for (int i = 0; i < 3; i++) {
    UNROLL
    for (int j = 0; j < 3; j++) {
      int i1 = (i + 1) % 3, i2 = (i + 2) % 3, j1 = (j + 1) % 3, j2 = (j + 2) % 3;
      float p = -component(b.row[i2].turn, j), q = component(b.row[i1].turn, j),
            sine2 = p * p + q * q;
      Vec in_b = b.row[i1].turn * p + b.row[i2].turn * q;
      float gap = magnitude(p * component(at, i1) + q * component(at, i2));
      gap -= component(size_a, i1) * magnitude(p) + component(size_a, i2) * magnitude(q);
      gap -= component(size_b, j1) * magnitude(component(in_b, j1));
      gap -= component(size_b, j2) * magnitude(component(in_b, j2));
      gap *= inverse_root(sine2);
      if (sine2 >= 1e-7f && gap - 1e-6f * magnitude(gap) > best) best = gap, edge = 3 * i + j;
    }
  }
  if (best > slack) return SEPARATE;
  if (edge < 0) return face;
  // A face gives several points, so it stands in for an edge that is nearly the same.
  Vec axis = normalized(cross(unit(edge / 3), axis_of(b, edge % 3)));
  float alignment = magnitude(dot(axis, face < 3 ? unit(face) : axis_of(b, face - 3)));
  return alignment > 0.99f && best < face_gap + 0.05f * magnitude(face_gap) ? face : 6 + edge;
}

// The middle of the box's edge along `axis` that lies farthest in a direction.
INLINE Vec supporting_edge(Vec size, int axis, Vec direction) {
  return {axis == 0 ? 0 : size.x * sign_of(direction.x),
          axis == 1 ? 0 : size.y * sign_of(direction.y),
          axis == 2 ? 0 : size.z * sign_of(direction.z)};
}

INLINE void edge_contact(Patch& patch, const Frame& a, Vec size_a, const Frame& world_b, Vec size_b,
                         int edge) {
  Frame b = relative(a, world_b);
  int i = edge / 3, j = edge % 3;
  Vec u = unit(i), v = axis_of(b, j), across = cross(u, v), normal = normalized(across);
  normal = normal * sign_of(dot(normal, origin_of(b)));
  Vec first = supporting_edge(size_a, i, normal);
  Vec apart = transform(b, supporting_edge(size_b, j, -unrotate(b, normal))) - first;
  float half_a = component(size_a, i), half_b = component(size_b, j), cosine = dot(u, v);
  float s = clamped(divide(dot(cross(apart, v), across), dot(across, across)), -half_a, half_a);
  float t = clamped(cosine * s - dot(v, apart), -half_b, half_b);
  s = clamped(dot(u, apart) + cosine * t, -half_a, half_a);
  Vec gap = apart + v * t - u * s;
  patch.normal = rotate(a, normal);
  patch.point[0] = transform(a, first + u * s + gap * 0.5f);
  patch.distance[0] = dot(gap, normal);
}

// Narrow [enter, leave] to where start + t * rate lies within ±limit.
INLINE void clip(float start, float rate, float limit, float& enter, float& leave) {
  float per_rate = divide(1, magnitude(rate) > 1e-20f ? rate : 1e-20f);
  float one = (-limit - start) * per_rate, other = (limit - start) * per_rate;
  enter = greater(enter, lesser(one, other)), leave = lesser(leave, greater(one, other));
}

// The contacts are the corners of the overlap between a face of the reference box and the other
// box's most opposed face. Each part has one edge of the latter and one corner of the former.
INLINE void face_contacts(Patch& patch, const Frame& reference, Vec size, const Frame& incident,
                          Vec incident_size, int face, int part) {
  // In these axes, z is the height above the reference face.
  int across = face == 2 ? 0 : face + 1, along = 3 - face - across;
  Vec apart = origin_of(incident) - origin_of(reference), out = axis_of(reference, face);
  out = out * sign_of(dot(out, apart));
  Frame view = {{{axis_of(reference, across), 0}, {axis_of(reference, along), 0}, {out, 0}}};
  Vec facing = unrotate(incident, out);
  int f = largest_axis(magnitudes(facing)), g = f == 2 ? 0 : f + 1, h = 3 - f - g;
  float depth = -component(incident_size, f) * sign_of(component(facing, f));
  Vec centre = rotate(view, apart + axis_of(incident, f) * depth);
  centre.z -= component(size, face);
  Vec u = rotate(view, axis_of(incident, g)) * component(incident_size, g);
  Vec v = rotate(view, axis_of(incident, h)) * component(incident_size, h);
  // A hair's breadth more keeps rounding from deciding between faces that are exactly aligned.
  float half_x = component(size, across) + 2e-7f, half_y = component(size, along) + 2e-7f;

  float along_u = part == 0 || part == 3 ? 1.f : -1.f, along_v = part < 2 ? 1.f : -1.f;
  Vec start = centre + u * along_u + v * along_v,
      side = part & 1 ? v * (-2 * along_v) : u * (-2 * along_u);
  float enter = 0, leave = 1;
  clip(start.x, side.x, half_x, enter, leave);
  clip(start.y, side.y, half_y, enter, leave);
  float x = half_x * along_u - centre.x, y = half_y * along_v - centre.y;
  float per_area = divide(1, u.x * v.y - u.y * v.x);
  float of_u = (x * v.y - y * v.x) * per_area, of_v = (y * u.x - x * u.y) * per_area;

  Vec found[3] = {start + side * enter, start + side * leave, centre + u * of_u + v * of_v};
  bool counts[3] = {enter < leave, enter < leave && leave < 1,
                    magnitude(of_u) < 1 && magnitude(of_v) < 1};
  patch.normal = out;
  UNROLL
  for (int k = 0; k < 3; k++) {
    Vec halfway = {found[k].x, found[k].y, component(size, face) + 0.5f * found[k].z};
    patch.point[k] = origin_of(reference) + unrotate(view, halfway);
    patch.distance[k] = counts[k] ? found[k].z : 1;
  }
}
