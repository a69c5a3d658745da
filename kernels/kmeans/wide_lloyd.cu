// Assigns wide rows as `assign` in lloyd.cu does, but lets dot products rule out most centres first.
// A warp owns one group, whose slots are its rows.
#include "kmeans/lloyd.cu"
#include "sweep/products.cuh"

KERNEL assign_wide(const Products products, const Groups groups, const Lloyd state, int64 first_group, int64 end_group,
                   int round) {
  const int64 group = first_group + thread_index() / WARP;
  if (group >= end_group || !state.runs(round)) return;
  ProductTiles tiles{products, groups.n_features, int(group * GROUP), groups.n_rows};
  T best[R];
  int label[R];
  EACH (r, R) {
    best[r] = infinity();
    label[r] = 0;
  }
  for (int first = 0; first < state.n_clusters; first += C) {
    T raw[R][C];
    T bar[R];  // No row's nearest centre is farther than this.
    EACH (r, R) bar[r] = best[r];
    tiles.screen(first, raw, [&](int r, int centre, T, T high) {
      bar[r] = fmin(bar[r], high);
      return centre < state.n_clusters;
    });
    EACH (r, R)
      EACH (c, C)
        if (raw[r][c] > bar[r]) tiles.doubted[r] &= ~(1u << c);
    tiles.resolve(groups.address(group, 0, 0), state.transposed + first, state.stride, raw);
    EACH (r, R)
      EACH (c, C)
        if (raw[r][c] < best[r] && first + c < state.n_clusters) {
          best[r] = raw[r][c];
          label[r] = first + c;
        }
  }
  EACH (r, R) {
    const int slot = group * GROUP + r * WARP + this_lane();
    const int old = state.labels[slot];
    state.raw[slot] = best[r];
    if (label[r] != old) move(groups, state, slot, old, label[r]);
  }
}
