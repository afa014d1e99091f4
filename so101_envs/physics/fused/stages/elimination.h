// Solving symmetric positive definite systems, one for each island and all at the same time.
//
// Each lane keeps one equation in registers. Gauss-Jordan elimination suits that: the lanes above a
// pivot work for free beside those below it, so no back substitution is left to do.

template <int N>
struct Equation {
  float at[N], right, per_pivot;
  int place, unknowns, buffer;  // within its island; the island's; and the island's first tree
};

// Leaves the solution in `search`.
template <int N>
INLINE void eliminate(Data& d, PerLane<Equation<N>>& equations) {
  UNROLL
  for (int k = 0; k < N; k++) {
    // By symmetry, what is left of the pivot's row is the column that the lanes hold.
    FOR_LANES_ALIKE(i, NLANE) {
      Equation<N>& own = equations[i];
      float* column = d.column[k % 2][own.buffer].at;
      column[own.place] = own.at[k];
      if (own.place == k) column[N] = own.right;
    }
    sync();
    FOR_LANES_ALIKE(i, NLANE) {
      Equation<N>& own = equations[i];
      Row chunks[N / 4 + 1];
      UNROLL
      for (int j = k / 4; j <= N / 4; j++) {
        chunks[j] = reinterpret_cast<Row*>(d.column[k % 2][own.buffer].at)[j];
      }
      const float* column = reinterpret_cast<float*>(chunks);
      bool is_idle = own.place == k || (k >= BLOCK && k >= own.unknowns);
      float per_pivot = divide(1, column[k]), share = is_idle ? 0 : own.at[k] * per_pivot;
      own.per_pivot = own.place == k ? per_pivot : own.per_pivot;
      UNROLL
      for (int j = k + 1; j < N; j++) own.at[j] -= share * column[j];
      own.right -= share * column[N];
    }
  }
  FOR_LANES_ALIKE(i, NLANE) entry(d.search, i) = equations[i].right * equations[i].per_pivot;
  sync();
}

// Solve the Hessian's equations, where no island has more than TREES trees.
template <int TREES>
INLINE void newton_direction(Data& d, PerLane<HessianRow>& hessian, PerLane<float>& gradient) {
  PerLane<Equation<TREES * BLOCK>> equations;
  FOR_LANES_ALIKE(i, NLANE) {
    Equation<TREES * BLOCK>& own = equations[i];
    int tree = i / BLOCK;
    unsigned members = TREES == 1 ? 1u << tree : d.island[tree];
    own.place = count_bits(members & ((1u << tree) - 1)) * BLOCK + i - tree * BLOCK;
    own.unknowns = count_bits(members) * BLOCK, own.buffer = lowest_bit(members);
    own.right = -gradient[i], own.per_pivot = 0;
    UNROLL
    for (int rank = 0; rank < TREES; rank++) {
      UNROLL
      for (int j = 0; j < BLOCK; j++) {
        float value = hessian[i].of_tree[NTREE - 1].at[j];
        UNROLL
        for (int t = NTREE - 2; t >= rank; t--)
          value = members >> t & 1 ? hessian[i].of_tree[t].at[j] : value;
        own.at[rank * BLOCK + j] = value;
      }
      members &= members - 1;
    }
  }
  eliminate(d, equations);
}
