// From where two solids touch to their contacts, as MuJoCo's multiccd chooses them: up to four
// where two polygons lie flat on each other, two where an edge lies on a polygon, and otherwise
// one.

// MuJoCo's cosine and sine of 5.1 degrees, within which a polygon or an edge counts as lying flat.
constexpr float ALIGNED = 0.996f, LEVEL = 0.0888f;

// Where one pair of geoms puts its contacts.
struct Sink {
  const Contacts& contacts;
  int& count;
  int pair;
};

// All lanes must call it.
INLINE void emit(const Model& m, const Sink& sink, Vec point, Vec normal, float distance) {
  int place = claim(sink.count, distance < 0);
  if (distance < 0 && place < sink.contacts.capacity) {
    Contact& contact = sink.contacts.at[place];
    contact.point = point, contact.distance = distance, contact.normal = normal;
    contact.pair = sink.pair, contact.links = m.pair_links[sink.pair];
    if (HAS_ROUND_GEOMS) contact.tangent = {};
  }
}

// Of a solid's polygons that have a feature, and that face `out` at all, the one that is nearest to
// `along`. Its value is their cosine, and is below -1 if there is none. Slivers can share an edge
// or a face with their neighbours, and MuJoCo looks only at an edge's first two and a face's first.
INLINE Best polygon_towards(const Model& m, const Solid& s, unsigned feature, Vec out, Vec along,
                            int but = -1) {
  unsigned long long needed = 0;
  UNROLL
  for (int k = 0; k < 3; k++) needed |= 1ull << byte_of(feature, k);
  out = unrotate(s.frame, out), along = unrotate(s.frame, along);
  Best best;
  int found = 0, total = feature ? s.parts.polygons : 0, corners = byte_of(feature, 3);
  NO_UNROLL
  FOR_ALL_LANES(i, total) {
    int index = s.parts.polygon + (i < total ? i : 0);
    Polygon polygon = polygons_of(m)[index];
    bool has = i < total && (polygon.vertices & needed) == needed;
    has &= claim(found, has) < 4 - corners || corners == 1;
    if (has && dot(polygon.normal, out) > LEVEL && index != but)
      consider(best, dot(polygon.normal, along), index);
  }
  return best_of_lanes(best);
}

INLINE Vec outwards(const Touch& touch, int side) { return side ? -touch.normal : touch.normal; }
INLINE unsigned feature_on(const Touch& touch, int side) {
  return side ? touch.feature[1] : touch.feature[0];
}
INLINE Vec normal_of(const Model& m, const Solid& s, int polygon) {
  return rotate(s.frame, polygons_of(m)[polygon].normal);
}

// What is clipped to a polygon of the solid `base`.
struct Pairing {
  int base = -1, polygon;
  int other = -1;  // the other solid's polygon; or if it has none, an edge between these ends
  Vec ends[2];
};

// Find the two polygons that oppose each other best, if they lie flat.
INLINE void pair_polygons(const Model& m, const HullScratch& h, const Touch& touch,
                          Pairing& found) {
  int few = byte_of(touch.feature[1], 3) > byte_of(touch.feature[0], 3);  // it has one or two
  Vec out = outwards(touch, few);
  float flattest = ALIGNED;
  Best own = {0, -1};
  NO_UNROLL
  for (int tries = byte_of(feature_on(touch, few), 3) == 2 ? 2 : 1; tries > 0; tries--) {
    own = polygon_towards(m, h.solid[few], feature_on(touch, few), out, out, own.index);
    if (any_lane(own.value < -1)) return;
    Vec against = -normal_of(m, h.solid[few], own.index);
    Best other = polygon_towards(m, h.solid[1 - few], feature_on(touch, 1 - few), -out, against);
    if (other.value > flattest) {
      flattest = other.value, found.base = 0;
      found.polygon = few ? other.index : own.index, found.other = few ? own.index : other.index;
    }
  }
}

// The far end of the first edge at a vertex that is level with a plane, or else the vertex itself.
INLINE int level_neighbour(const Model& m, const Solid& s, int tip, Vec up) {
  unsigned corners = vertices_of(m)[s.parts.vertex + tip].tag;
  Best first = {-1e30f, tip};
  NO_UNROLL
  FOR_LANES(k, count_of(corners)) {
    int other = byte_of(corners_of(m)[first_of(corners) + k].tag, 0);
    Vec along = normalized(own_vertex(m, s, other) - own_vertex(m, s, tip));
    if (magnitude(dot(along, unrotate(s.frame, up))) < LEVEL) consider(first, float(-k), other);
  }
  return best_of_lanes(first).index;
}

// Find an edge of one solid that lies on a polygon of the other. `round` is the first, if it is
// one.
INLINE void pair_edge(const Model& m, const HullScratch& h, const Touch& touch, const Round* round,
                      Pairing& found) {
  NO_UNROLL
  for (int side = 0; side < 2; side++) {
    unsigned feature = feature_on(touch, side);
    bool is_round = round && side == 0;
    if (any_lane(found.base >= 0 || (is_round ? round->half == 0 : byte_of(feature, 3) == 3)))
      continue;
    Vec out = outwards(touch, 1 - side);
    Best base = polygon_towards(m, h.solid[1 - side], feature_on(touch, 1 - side), out, out);
    if (any_lane(base.value <= ALIGNED)) continue;
    Vec up = normal_of(m, h.solid[1 - side], base.index), start, end;
    if (is_round) {
      end = outermost_point(*round, -up);
      start = end - round->axis * (2 * round->half * sign_of(dot(round->axis, -up)));
    } else {
      int from = byte_of(feature, 0), to = byte_of(feature, 1);
      if (any_lane(from == to)) to = level_neighbour(m, h.solid[side], from, up);
      start = vertex_of(m, h.solid[side], from), end = vertex_of(m, h.solid[side], to);
    }
    float rise = dot(end - start, up);
    if (rise * rise < LEVEL * LEVEL * dot(end - start, end - start)) {
      found = {1 - side, base.index, -1, {start, end}};
    }
  }
}

// Keep the part of the corners' polygon, or of their edge, that is right of a line (Sutherland and
// Hodgman). Returns how many corners that has.
INLINE int clip_to_side(HullScratch& h, int count, Vec from, Vec to) {
  Vec side = to - from;
  float hair = 2e-7f * (magnitude(side.x) + magnitude(side.y));  // settles edges that coincide
  auto inside = [&](Vec at) { return cross(at - from, side).z + hair; };
  struct Kept {
    Vec at[2];
    int count;
  };
  PerLane<Kept> kept;
  FOR_ALL_LANES(i, count) {  // each edge gives where it crosses the line, and then its end
    Vec start = h.corners[i], end = h.corners[i + 1 < count ? i + 1 : 0];
    float before = inside(start), after = inside(end);
    bool crosses = before >= 0 ? after < 0 : after >= 0 && count > 2;
    Vec first = crosses ? start + (end - start) * divide(before, before - after) : end;
    kept[i] = {{first, end}, i < count ? crosses + (after >= 0) : 0};
  }
  sync();
  int length = 0;
  FOR_ALL_LANES(i, count) {
    int own = kept[i].count, place = claim(length, own);
    UNROLL
    for (int k = 0; k < 2; k++) {
      if (k < own && place + k < 32) h.corners[place + k] = kept[i].at[k];
    }
  }
  sync();
  return length < 32 ? length : 32;
}

// Four corners, a byte each, that span much of the area. The search is MuJoCo's, and is that of
// `_wide_quad` in hulls.py with each corner first in turn. An area must grow by more than rounding.
INLINE unsigned widest_four(const HullScratch& h, int count) {
  auto next = [&](int corner) { return corner + 1 < count ? corner + 1 : 0; };
  int a = 0, b = 1, c = 2, d = 3;
  float most = -1;
  unsigned widest = 0;
  auto grows = [&] {
    Vec span = cross(h.corners[a] - h.corners[c], h.corners[b] - h.corners[d]);
    if (dot(span, span) <= most * 1.00002f) return false;
    most = dot(span, span), widest = a | b << 8 | c << 16 | d << 24;
    return true;
  };
  auto advance = [&](int& corner, int ahead) {
    int was = corner;
    corner = next(corner);
    if (corner == ahead || !grows()) corner = was;
    return corner != was;
  };
  NO_UNROLL
  for (grows(); a < count; a++) {
    b = b == a ? next(b) : b, c = c == b ? next(c) : c, d = d == c ? next(d) : d;
    while (advance(d, a)) {
      while (advance(c, d)) continue;
      while (advance(b, c)) continue;
    }
  }
  return widest;
}

// Clip a pairing, in a view whose z is the height above its base. Returns how many corners lie
// below that. MuJoCo's polygons are not quite flat, so the order of the sides decides the heights.
INLINE int clip_pairing(const Model& m, HullScratch& h, const Pairing& pairing, const Frame& view,
                        Vec origin) {
  bool is_flat = pairing.other >= 0;
  unsigned own = polygons_of(m)[pairing.polygon].outline;
  unsigned other = polygons_of(m)[is_flat ? pairing.other : 0].outline;
  int sides = count_of(own), count = is_flat ? count_of(other) : 2;
  NO_UNROLL
  FOR_LANES(i, sides + count) {
    Vec at = i == sides ? pairing.ends[0] : pairing.ends[1];
    if (is_flat || i < sides) {
      int vertex = outlines_of(m)[i < sides ? first_of(own) + i : first_of(other) + i - sides];
      at = vertex_of(m, h.solid[pairing.base ^ (i >= sides)], vertex);
    }
    (i < sides ? h.outline[i] : h.corners[i - sides]) = rotate(view, at - origin);
  }
  sync();
  NO_UNROLL
  for (int k = 0; k < sides; k++) {
    count = clip_to_side(h, count, h.outline[k], h.outline[k + 1 < sides ? k + 1 : 0]);
  }
  int below = 0;
  FOR_ALL_LANES(i, count) {
    Vec corner = h.corners[i];
    sync();  // the list is rewritten in place
    bool counts = i < count && corner.z < 0;
    int place = claim(below, counts);
    if (counts) h.corners[place] = corner;
  }
  sync();
  return below;
}

INLINE void emit_manifold(const Model& m, HullScratch& h, const Touch& touch, const Round* round,
                          const Sink& sink) {
  Pairing pairing;
  pair_polygons(m, h, touch, pairing);
  pair_edge(m, h, touch, round, pairing);
  int count = 0;
  Frame view;
  Vec origin, normal;
  if (any_lane(pairing.base >= 0)) {
    const Solid& base = h.solid[pairing.base];
    Vec up = normal_of(m, base, pairing.polygon);
    Vec x = normalized(cross(up, unit(magnitude(up.x) < 0.5f ? 0 : 1)));
    view = {{{x, 0}, {cross(up, x), 0}, {up, 0}}};
    origin = vertex_of(m, base, outlines_of(m)[first_of(polygons_of(m)[pairing.polygon].outline)]);
    // Two polygons take the first's plane and the second's normal.
    normal = pairing.other >= 0 ? -normal_of(m, h.solid[1], pairing.other)
             : pairing.base     ? -up
                                : up;
    count = clip_pairing(m, h, pairing, view, origin);
  }
  unsigned chosen = any_lane(count > 4) ? widest_four(h, count) : 0x03020100;
  FOR_ALL_LANES(i, 4) {
    Vec point = touch.point;
    float distance = i == 0 ? touch.gap : 1;
    if (i < count && i < 4) {
      Vec corner = h.corners[byte_of(chosen, i)];
      distance = corner.z * magnitude(dot(view.row[2].turn, normal));
      point = origin + unrotate(view, {corner.x, corner.y, 0}) +
              normal * (distance * (0.5f - pairing.base));
    }
    emit(m, sink, point, count ? normal : touch.normal, distance);
  }
}
