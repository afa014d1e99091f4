// The tables of convex pieces, which hulls.py makes. They lie after the model, so their sizes are
// not compiled in. A span is a first index times 256, plus a count.

// A vertex's tag is the span of its corners. A face is a normal, tagged with three of its vertices,
// a byte each. A corner is a polygon's normal at a vertex, tagged with the polygon's vertex before
// that one, and with the three that span most of it.
struct alignas(16) Tagged {
  Vec at;
  unsigned tag;
};
struct alignas(16) Polygon {
  Vec normal;
  unsigned outline;             // a span, which runs clockwise
  unsigned long long vertices;  // a bit for each
};
// The first of each and their number. An edge's four bytes are its two vertices and its two faces.
struct alignas(16) Parts {
  int vertex, vertices, face, faces, edge, edges, polygon, polygons;
};
struct Piece {
  Frame
      box;  // that holds it. Its origin is over the compound's half sizes, and `half` over their x
  Vec half;
  Parts parts;
};
constexpr int BOX_PIECE = 0, PRISM_PIECE = 1, PRISM_SIDES = 32, NO_VERTEX = 255;

template <class T, int TABLE>
INLINE const T* hull_table(const Model& m) {
  return reinterpret_cast<const T*>(reinterpret_cast<const int*>(&m + 1) + m.hull_tables[TABLE]);
}
INLINE const Piece* pieces_of(const Model& m) { return hull_table<Piece, 0>(m); }
INLINE const Polygon* polygons_of(const Model& m) { return hull_table<Polygon, 1>(m); }
INLINE const Tagged* vertices_of(const Model& m) { return hull_table<Tagged, 2>(m); }
INLINE const Tagged* corners_of(const Model& m) { return hull_table<Tagged, 3>(m); }
INLINE const Tagged* faces_of(const Model& m) { return hull_table<Tagged, 4>(m); }
INLINE const unsigned* edges_of(const Model& m) { return hull_table<unsigned, 5>(m); }
INLINE const int* outlines_of(const Model& m) { return hull_table<int, 6>(m); }

INLINE int byte_of(unsigned word, int which) { return word >> 8 * which & 255; }
INLINE int first_of(unsigned span) { return span >> 8; }
INLINE int count_of(unsigned span) { return span & 255; }

// A piece in the world.
struct Solid {
  Frame frame;
  Vec size;  // of its whole compound
  Parts parts;
};
INLINE bool is_box(const Solid& s) { return s.parts.vertex == 0; }
INLINE Vec own_vertex(const Model& m, const Solid& s, int vertex) {
  return times(vertices_of(m)[s.parts.vertex + vertex].at, s.size);
}
INLINE Vec vertex_of(const Model& m, const Solid& s, int vertex) {
  return transform(s.frame, own_vertex(m, s, vertex));
}
INLINE Vec own_normal(const Model& m, const Solid& s, int face) {
  return faces_of(m)[s.parts.face + face].at;
}

// One lane's search for the vertex that lies farthest in a direction, which is times the size.
INLINE Best farthest(const Model& m, const Parts& parts, Vec direction) {
  const Tagged* vertices = vertices_of(m) + parts.vertex;
  Best best;
  NO_UNROLL
  for (int base = 0; base < parts.vertices; base += 4) {
    UNROLL
    for (int k = 0; k < 4; k++) {
      Tagged vertex = vertices[base + k];
      consider(best, dot(vertex.at, direction), base + k);
    }
  }
  return best;
}

// Where two solids overlap least. The normal points from the first to the second.
struct Touch {
  Vec normal;
  float gap;
  Vec point;
  unsigned feature[2];  // of each: three vertices, a byte each, and then how many of them differ
};
INLINE unsigned feature_of(int a, int b, int c, int count) {
  return a | b << 8 | c << 16 | count << 24;
}
INLINE unsigned vertex_feature(int vertex) { return feature_of(vertex, vertex, vertex, 1); }
INLINE unsigned edge_feature(unsigned edge) {
  return feature_of(byte_of(edge, 0), byte_of(edge, 1), byte_of(edge, 1), 2);
}
INLINE unsigned face_feature(Tagged face) { return face.tag | 3 << 24; }

// The room in which two pieces collide.
struct HullScratch {
  Solid solid[2];
  Vec outline[16];
  union {
    Vec corners[32];
    unsigned char edges[384];
  };
  Row plane[2];  // of each one's best face
  Frame box;     // that holds one of them
  Vec half;
};
