// Geoms that are made of convex pieces. The lanes cull the pieces, and then share each pair of
// them.

// A piece's bounding box, in the world. Returns its half sizes.
INLINE Vec box_of_piece(const Model& m, const Data& d, int geom, int piece, Frame& box) {
  Frame local = pieces_of(m)[piece].box;
  Vec size = box_around(m.geom_type[geom], d.geom[geom].size);
  UNROLL
  for (int r = 0; r < 3; r++) local.row[r].shift *= component(size, r);
  box = d.collision.frame[geom] * local;
  return m.geom_type[geom] == MESH ? pieces_of(m)[piece].half * size.x : size;
}

// A lane for each piece. Up to four corners touch, of the flattest polygon at its lowest vertex.
INLINE void plane_compound(const Model& m, const Data& d, const Sink& sink, int a, int b) {
  Frame frame = d.collision.frame[b];
  Vec normal = axis_of(d.collision.frame[a], 2), size = d.geom[b].size;
  Vec down = -unrotate(frame, normal), scaled = times(down, size);
  float height = dot(normal, origin_of(frame) - origin_of(d.collision.frame[a]));
  int pieces = count_of(d.pieces[b]);
  NO_UNROLL
  FOR_ALL_LANES(i, pieces) {
    const Piece& piece = pieces_of(m)[first_of(d.pieces[b]) + (i < pieces ? i : 0)];
    Parts parts = piece.parts;
    const Tagged* vertices = vertices_of(m) + parts.vertex;
    float reach = dot(magnitudes(unrotate(piece.box, down)), piece.half) * size.x;
    unsigned quad = ~0u;
    if (i < pieces && dot(origin_of(piece.box), scaled) + reach > height) {
      Best lowest = farthest(m, parts, scaled), flattest;
      unsigned corners = lowest.value > height ? vertices[lowest.index].tag : 0;
      NO_UNROLL
      for (int k = 0; k < count_of(corners); k++) {
        Tagged corner = corners_of(m)[first_of(corners) + k];
        consider(flattest, dot(corner.at, down), corner.tag);
        quad = (flattest.index & ~255u) | lowest.index;
      }
    }
    NO_UNROLL
    for (int k = 0; k < 4; k++) {
      bool exists = byte_of(quad, k) != NO_VERTEX;
      Vec at = vertices[exists ? byte_of(quad, k) : 0].at;
      float distance = exists ? height - dot(at, scaled) : 1;
      emit(m, sink, transform(frame, times(at, size)) - normal * (0.5f * distance), normal,
           distance);
    }
  }
}

// Give a bit for each of the second geom's pieces whose box may overlap one piece of the first, or
// the WHOLE of it.
constexpr int WHOLE = -1;
INLINE unsigned pieces_near(const Model& m, const Data& d, int a, int piece, int b) {
  Frame own = d.collision.frame[a], box;
  Vec size = piece == WHOLE ? box_around(m.geom_type[a], d.geom[a].size)
                            : box_of_piece(m, d, a, first_of(d.pieces[a]) + piece, own);
  unsigned near = 0;
  NO_UNROLL
  FOR_LANES(i, count_of(d.pieces[b])) {
    Vec half = box_of_piece(m, d, b, first_of(d.pieces[b]) + i, box);
    Frame seen = relative(own, box);
    bool overlaps = true;
    UNROLL
    for (int k = 0; k < 3; k++) {
      Vec axis = axis_of(seen, k);
      overlaps &= magnitude(seen.row[k].shift) <
                  component(size, k) + dot(magnitudes(seen.row[k].turn), half);
      overlaps &=
          magnitude(dot(origin_of(seen), axis)) < component(half, k) + dot(magnitudes(axis), size);
    }
    near |= unsigned(overlaps) << i;
  }
  return bits_of_lanes(near);
}

INLINE Round round_of(const Model& m, const Data& d, int geom) {
  int type = m.geom_type[geom];
  Vec size = d.geom[geom].size;
  return {origin_of(d.collision.frame[geom]), axis_of(d.collision.frame[geom], 2),
          type == SPHERE ? 0 : size.y, type == CYLINDER ? size.x : 0,
          type == CYLINDER ? 0 : size.x};
}

// Against a round solid, a cylinder is a prism. This spins it until an edge points at the solid,
// where it is the cylinder that it stands for.
INLINE void turn_prism(Frame& prism, float half, const Round& r) {
  Vec axis = axis_of(prism, 2), apart = r.centre - origin_of(prism);
  float cosine = dot(axis, r.axis), sine2 = 1 - cosine * cosine;
  float along =
      sine2 > 1e-4f ? divide(dot(apart, axis - r.axis * cosine), sine2) : dot(apart, axis);
  apart +=
      r.axis * clamped(dot(axis * clamped(along, -half, half) - apart, r.axis), -r.half, r.half);
  Vec y = cross(axis, apart);
  if (dot(y, y) < 1e-12f) return;
  y = normalized(y);
  UNROLL
  for (int row = 0; row < 3; row++) {
    prism.row[row].turn = {component(cross(y, axis), row), component(y, row), component(axis, row)};
  }
}

INLINE void piece_piece(const Model& m, Data& d, const Sink& sink, int a, int p, int b, int q) {
  HullScratch& h = d.collision.hull;
  bool is_round = HAS_ROUND_SOLIDS && any_lane(m.geom_type[a] < BOX);
  int boxed = m.geom_type[a] != BOX;
  Round round = round_of(m, d, a);
  sync();
  FOR_LANES(side, 2) {
    int geom = side ? b : a, type = m.geom_type[geom];
    Solid solid = {d.collision.frame[geom], box_around(type, d.geom[geom].size),
                   pieces_of(m)[side ? q : p].parts};
    if (HAS_CYLINDERS && side && type == CYLINDER) turn_prism(solid.frame, solid.size.z, round);
    h.solid[side] = solid;
    if (HAS_MESHES && side == boxed) h.half = box_of_piece(m, d, geom, side ? q : p, h.box);
  }
  sync();
  Touch touch;
  if (is_round ? round_touches(m, round, h.solid[1], touch)
               : HAS_MESHES && hulls_touch(m, h, boxed, touch)) {
    emit_manifold(m, h, touch, is_round ? &round : nullptr, sink);
  }
}

// Two geoms whose bounding boxes overlap. If both have several pieces, it starts from those of the
// larger that are near the smaller, which are few.
INLINE void compound_compound(const Model& m, Data& d, const Sink& sink, int a, int b) {
  int of_a = count_of(d.pieces[a]), of_b = count_of(d.pieces[b]);
  bool both = HAS_MESHES && any_lane(of_a > 1 && of_b > 1);
  Vec size_a = d.geom[a].size, size_b = d.geom[b].size;
  bool from_b = both ? dot(size_b, size_b) > dot(size_a, size_a) : of_a > 1;
  int outer = from_b ? b : a, inner = from_b ? a : b;
  NO_UNROLL
  for (unsigned left = both ? pieces_near(m, d, inner, WHOLE, outer) : 1; left; left &= left - 1) {
    int p = lowest_bit(left);
    unsigned near =
        HAS_MESHES && any_lane(of_a + of_b > 2) ? pieces_near(m, d, outer, p, inner) : 1;
    NO_UNROLL
    for (; near; near &= near - 1) {
      int q = lowest_bit(near);
      piece_piece(m, d, sink, a, first_of(d.pieces[a]) + (from_b ? q : p), b,
                  first_of(d.pieces[b]) + (from_b ? p : q));
    }
  }
}
