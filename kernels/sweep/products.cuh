// Tiles of dot products on tensor cores. gpuclust/_engine/sweep/dot_product_bounds.py derives the bounds.
// A warp multiplies its 32 R rows with 32 columns. Tensor cores leave each row spread over a quad of lanes, which then
// trade values, so that thread `lane` ends with rows lane, lane + 32, ... against all columns, as in every other sweep.
#include "sweep/codes.cuh"
#include "sweep/metrics.cuh"

static_assert(C == WARP);

struct Products {
  QuantizedRows rows;
  QuantizedRows columns;
  T below;
  T above;

  using State = T;
  INLINE void add(T& sum, T a, T b, int k) const { SquaredEuclidean{}.add(sum, a, b, k); }
  INLINE T finish(T sum) const { return sum; }
};

// With lane = 4 g + t, [r][q][b][e] is from row 32 r + 4 g + q to column 4 (2 t + e) + b.
struct SpreadTile {
  float at[R][4][4][2];
  INLINE float& flat(int i) { return at[i / 32][i / 8 % 4][i / 2 % 4][i % 2]; }
};

// A lane's share of one chunk of a row's codes.
struct Chunk {
  Fragment parts[PARTS];
  static INLINE Chunk from(const Fragment* first) {
    Chunk chunk;
    EACH (part, PARTS) chunk.parts[part] = first[part * QuantizedRows::STEP];
    return chunk;
  }
};

// Adds the products of 16 rows and 8 columns over half a chunk. `x` and `y` are from this quad's two rows, and `z` is
// from its column.
INLINE void multiply(float (&top)[2], float (&bottom)[2], Fragment x, Fragment y, Fragment z, int half) {
  const int k = 2 * half;
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(top[0]), "+f"(top[1]), "+f"(bottom[0]), "+f"(bottom[1])
      : "r"(x.at[k]), "r"(y.at[k]), "r"(x.at[k + 1]), "r"(y.at[k + 1]), "r"(z.at[k]), "r"(z.at[k + 1]));
#else
  EACH (i, 2)
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                 : "+f"(top[0]), "+f"(top[1]), "+f"(bottom[0]), "+f"(bottom[1])
                 : "r"(x.at[k + i]), "r"(y.at[k + i]), "r"(z.at[k + i]));
#endif
}

// Adds the products of one chunk of the rows with the same chunk of a tile of columns.
INLINE void add_chunk(SpreadTile& tile, const Chunk (&rows)[R][4], const Fragment* columns) {
  EACH (b, 4) {
    const Chunk column = Chunk::from(columns + b * WARP);
    EACH (half, 2)
      EACH (r, R)
        EACH (pair, 2) {
          const Fragment *x = rows[r][2 * pair].parts, *y = rows[r][2 * pair + 1].parts, *z = column.parts;
          float(&top)[2] = tile.at[r][2 * pair][b];
          float(&bottom)[2] = tile.at[r][2 * pair + 1][b];
          if constexpr (SPLIT) {  // tensor cores truncate, so the running sum stays outside them
            float fresh[2][2] = {};
            multiply(fresh[0], fresh[1], x[SPLIT], y[SPLIT], z[0], half);
            multiply(fresh[0], fresh[1], x[0], y[0], z[SPLIT], half);
            multiply(fresh[0], fresh[1], x[0], y[0], z[0], half);
            EACH (e, 2) top[e] += fresh[0][e];
            EACH (e, 2) bottom[e] += fresh[1][e];
          } else {
            multiply(top, bottom, x[0], y[0], z[0], half);
          }
        }
  }
}

// The lanes of a quad trade values, after which [r][t][b][e] is from the thread's own row r to column 4 (2 t + e) + b.
INLINE void gather(SpreadTile& tile, int lane) {
  EACH (step, 2) {  // a transposition of 4 x 4, one bit of both indices at a time
    const int bit = 1 << step;
    const bool upper = lane & bit;
    EACH (r, R)
      EACH (q, 4)
        if (!(q & bit))
          EACH (i, 8) {
            float& first = tile.at[r][q][i / 2][i % 2];
            float& second = tile.at[r][q | bit][i / 2][i % 2];
            const float got = __shfl_xor_sync(~0u, upper ? first : second, bit);
            first = upper ? got : first;
            second = upper ? second : got;
          }
  }
}

// The rows `first_row` to `end_row` of a warp; a short group repeats its last. All lanes call `screen` together.
struct ProductTiles {
  const Products& self;
  const int d;
  const int first_row;
  const int end_row;
  unsigned doubted[R];  // a bit per column

  INLINE int row_at(int place) const { return min(first_row + place, end_row - 1); }

  // The products with N tiles of columns from j on, of which those from `end` on are left out.
  template <int N>
  INLINE void spread(int j, int end, SpreadTile (&tiles)[N]) const {
    const int lane = threadIdx.x % WARP;
    const int chunks = (d + CHUNK - 1) / CHUNK;
    const Fragment* columns[N];
    EACH (t, N) columns[t] = self.columns.first_of(j + t * C, chunks) + lane;
    const Fragment* rows[R][4];
    EACH (r, R)
      EACH (q, 4) rows[r][q] = self.rows.first_of(row_at(r * WARP + lane / 4 * 4 + q), chunks) + lane % 4;
    EACH (t, N) tiles[t] = {};
    _Pragma("unroll 1") for (int at = 0; at < chunks * PARTS * QuantizedRows::STEP; at += PARTS * QuantizedRows::STEP) {
      Chunk of_rows[R][4];
      EACH (r, R)
        EACH (q, 4) of_rows[r][q] = Chunk::from(rows[r][q] + at);
      // The test also keeps the compiler from loading the columns of all tiles at once, which would spill registers.
      EACH (t, N)
        if (t == 0 || j + t * C < end) add_chunk(tiles[t], of_rows, columns[t] + at);
    }
  }

  // Fills the tile from column j with stand-ins, and notes the pairs for which `doubts(r, column, low, high)`.
  template <class Doubts>
  INLINE void screen(int j, T (&raw)[R][C], Doubts doubts) {
    SpreadTile dots[1];
    spread(j, j + C, dots);
    screen(j, dots[0], raw, doubts);
  }

  // The same from products that are at hand.
  template <class Doubts>
  INLINE void screen(int j, SpreadTile dots, T (&raw)[R][C], Doubts doubts) {
    const int lane = threadIdx.x % WARP;
    gather(dots, lane);
    T scale[R];
    T norm[R];
    T margin[R];
    EACH (r, R) {
      const int row = row_at(r * WARP + lane);
      scale[r] = -2 * self.rows.scales[row];
      norm[r] = self.rows.norms[row];
      margin[r] = self.rows.margins[row];
      doubted[r] = 0;
    }
    EACH (four, C / 4) {
      const Pack<4, T> scales = load<4>(self.columns.scales + j + 4 * four);
      const Pack<4, T> norms = load<4>(self.columns.norms + j + 4 * four);
      const Pack<4, T> margins = load<4>(self.columns.margins + j + 4 * four);
      EACH (r, R)
        EACH (b, 4) {
          const T middle = fma(dots.at[r][four / 2][b][four % 2] * scales.at[b], scale[r], norm[r] + norms.at[b]);
          const T width = margin[r] + margins.at[b];
          const T low = fmax(middle - width, T(0)) * self.below;
          const int c = 4 * four + b;
          if (doubts(r, j + c, low, (middle + width) * self.above)) doubted[r] |= 1u << c;
          raw[r][c] = SPLIT ? middle : low;
        }
    }
  }

  // How many passes over the features `resolve` would take.
  INLINE int passes() const {
    int most = 0;
    EACH (r, R) most = max(most, int(__popc(doubted[r])));
    return most;
  }

  // Measures the doubted pairs directly. `rows` is [feature][lane][R], and `columns` is [feature][stride].
  template <int IN_FLIGHT = 8>  // the features that are loaded at once
  INLINE void resolve(const T* rows, const T* columns, int stride, T (&raw)[R][C]) {
    while (passes()) {
      T sums[R] = {};
      int picks[R];
      EACH (r, R) picks[r] = __popc(~doubted[r] & (doubted[r] - 1));  // C where none is left
      _Pragma("unroll IN_FLIGHT") for (int k = 0; k < d; ++k) {
        const Pack<R, T> a = load<R>(rows + (int64(k) * WARP + threadIdx.x % WARP) * R);
        EACH (r, R) self.add(sums[r], a.at[r], columns[int64(k) * stride + picks[r] % C], k);
      }
      EACH (r, R) {
        EACH (c, C) raw[r][c] = c == picks[r] ? sums[r] : raw[r][c];
        doubted[r] &= doubted[r] - 1;
      }
    }
  }
};

// Loading codes sets the pace of products. So a warp multiplies N tiles at once, which fills its registers, and keeps
// the later ones in shared memory until their turn. A thread reads only what it wrote, so there is no barrier.
template <int N, int BLOCK_SIZE>
struct TilesAhead {
  using Four = Pack<4, float>;
  static constexpr int FOURS = sizeof(SpreadTile) / sizeof(Four);
  int first_kept = -N * C;  // column

  // The products with the tile from column j. None from `end` on will be asked for.
  INLINE SpreadTile at(const ProductTiles& products, int j, int end) {
    __shared__ Four kept[N > 1 ? N - 1 : 1][FOURS][BLOCK_SIZE];
    SpreadTile tiles[N];
    if (const unsigned turn = unsigned(j - first_kept) / C; N > 1 && turn + 1 < N) {
      EACH (i, FOURS) {
        const Four four = kept[turn][i][threadIdx.x];
        EACH (k, 4) tiles[0].flat(4 * i + k) = four.at[k];
      }
      return tiles[0];
    }
    products.spread(j, end, tiles);
    EACH (t, N - 1)
      EACH (i, FOURS) {
        Four four;
        EACH (k, 4) four.at[k] = tiles[t + 1].flat(4 * i + k);
        kept[t][i][threadIdx.x] = four;
      }
    first_kept = j + C;
    return tiles[0];
  }
};
