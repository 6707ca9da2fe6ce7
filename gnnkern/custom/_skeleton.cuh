// The fixed part of every generated CUDA kernel. NVRTC compiles it as C++17, with no headers.
//
// A piece is a whole row, or a chunk of a hub. A team of lanes in one warp takes each piece, and
// its lanes take adjacent columns. `_cuda.py` appends a `Message`, which has
//   Real, kReduce, kOutputs   the type to compute in, the reduction, and the number of outputs
//   evaluate(at, results)     every output's result for one edge and column
//   for_each_output(visit)    `visit(output, index of its result)`

#define GK_DEVICE __device__ __forceinline__

namespace gk::custom {

using Index = long long;

// Numbers.

// Drops the low bits, rounding to nearest and ties to even.
GK_DEVICE unsigned round_off(unsigned bits, int dropped) {
  return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

struct BFloat16 {
  unsigned short bits;

  GK_DEVICE BFloat16(float x) : bits(x != x ? 0x7fff : round_off(__float_as_uint(x), 16)) {}
  GK_DEVICE operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

struct Float16 {
  static constexpr unsigned kRebias = (127 - 15) << 23;
  unsigned short bits;

  GK_DEVICE Float16(float x) {
    const float size = fabsf(x);
    bits = x != x             ? 0x7e00
           : size >= 0x1p16f  ? 0x7c00
           : size >= 0x1p-14f ? round_off(__float_as_uint(size) - kRebias, 13)
                              : unsigned(rintf(size * 0x1p24f));
    bits |= __float_as_uint(x) >> 16 & 0x8000;
  }

  GK_DEVICE operator float() const {
    const unsigned size = bits & 0x7fff;
    const unsigned wide = size >= 0x7c00  ? size << 13 | 0x7f800000
                          : size >= 0x400 ? (size << 13) + kRebias
                                          : __float_as_uint(size * 0x1p-24f);
    return __uint_as_float(wide | (bits & 0x8000u) << 16);
  }
};

// What expressions call. `number` is the message's own, as only it knows the type.

#define GK_UNARY(name, in_libm)                             \
  GK_DEVICE float name(float x) { return ::in_libm##f(x); } \
  GK_DEVICE double name(double x) { return ::in_libm(x); }
GK_UNARY(abs, fabs)
GK_UNARY(sqrt, sqrt)
GK_UNARY(exp, exp)
GK_UNARY(log, log)
GK_UNARY(log1p, log1p)
GK_UNARY(sin, sin)
GK_UNARY(cos, cos)
GK_UNARY(tanh, tanh)

GK_DEVICE float pow(float x, float y) { return ::powf(x, y); }
GK_DEVICE double pow(double x, double y) { return ::pow(x, y); }

template <class A, class B>
GK_DEVICE auto select(bool condition, A a, B b) {
  return condition ? a : b;
}

// Unlike fmin and fmax, these pass a NaN on.
template <class T>
GK_DEVICE T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}

template <class T>
GK_DEVICE T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}

// Arguments. Every member takes 8 bytes, so that the host packs them without padding.

enum class Place { kRow, kColumn, kEdge };
enum class Reduce { kSum, kMean, kMax, kMin };

constexpr unsigned kNoWinner = ~0u;

// One edge, and one of `width` features.
struct Element {
  Index row, column, edge, feature, width;
};

template <class T, Place place, bool narrow>
struct Array {
  static constexpr bool kPerRow = place == Place::kRow, kNarrow = narrow;
  T* data;

  GK_DEVICE T& operator[](const Element& at) const {
    const Index line = kPerRow ? at.row : place == Place::kColumn ? at.column : at.edge;
    return data[narrow ? line : line * at.width + at.feature];
  }
};

// Rows are reduced by chunk into `partials`, which has a line for each `Piece::partial`.
template <class T, class Real, Place place, bool narrow>
struct Output : Array<T, place, narrow> {
  Array<Real, Place::kRow, narrow> partials;
};

struct Piece {
  Index row, begin, end;
  Index partial;  // -1 for a whole row
};

struct Pass {
  const Index* rowptr;
  const int* column;
  const unsigned* edge_id;  // null for the identity
  Array<unsigned, Place::kRow, false> winner, partial_winner;
  Index rows, width;
  Index lanes;    // in a team: a power of two, up to 32
  Index chunk;    // the most edges in a piece
  Index windows;  // stretches of `chunk` slots that cover the edges, or 0 if no hub is possible

  GK_DEVICE Index team() const { return (Index(blockIdx.x) * blockDim.x + threadIdx.x) / lanes; }
  GK_DEVICE int lane() const { return threadIdx.x & (lanes - 1); }

  GK_DEVICE Element element(Index row, Index slot, Index feature) const {
    return {row, column[slot], edge_id ? edge_id[slot] : slot, feature, width};
  }

  // The piece of `row` that starts at slot `begin`. A window holds the start of at most one first
  // chunk and one later chunk, which numbers the partials without a plan.
  GK_DEVICE Piece piece(Index row, Index begin) const {
    const Index first = rowptr[row], end = rowptr[row + 1];
    if (end - first <= chunk) return {row, begin, end, -1};
    return {row, begin, minimum(begin + chunk, end), 2 * (begin / chunk) + (begin == first)};
  }

  // Finds the chunk that starts in `window` and is not its row's first, if there is one.
  GK_DEVICE bool find_later_chunk(Index window, Piece& found) const {
    const Index slot = window * chunk;
    Index row = 0;
    for (Index past = rows; past - row > 1;) {
      const Index middle = (row + past) / 2;
      (rowptr[middle] <= slot ? row : past) = middle;
    }
    const Index begin = slot + rowptr[row] % chunk;
    if (begin == rowptr[row] || begin >= rowptr[row + 1]) return false;
    found = piece(row, begin);
    return true;
  }

  template <class Real>
  GK_DEVICE Real sum_over_team(Real value) const {
    const unsigned members = ~0u >> (32 - lanes) << (threadIdx.x % 32 - lane());
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      value += __shfl_xor_sync(members, value, distance);
    }
    return value;
  }
};

// Kernels.

// A reduction in progress. It starts as the result of an empty row.
template <class Message>
struct State {
  using Real = typename Message::Real;
  static constexpr bool kPicks = Message::kReduce >= Reduce::kMax;

  Real value = 0;
  unsigned winner = kNoWinner;

  // Takes one later edge, or the state of several.
  GK_DEVICE void add(Real later, unsigned edge) {
    const bool loses = Message::kReduce == Reduce::kMax ? later <= value : later >= value;
    if (!kPicks) {
      value += later;
    } else if (winner == kNoWinner || (!loses && value == value)) {
      value = later, winner = edge;
    }
  }

  template <class Out>
  GK_DEVICE void store(const Pass& pass, const Out& output, const Piece& of, Index feature) const {
    const bool is_whole = of.partial < 0;
    const Element at{is_whole ? of.row : of.partial, 0, 0, feature, pass.width};
    if (kPicks) (is_whole ? pass.winner : pass.partial_winner)[at] = winner;
    if (is_whole) {
      const bool divides = Message::kReduce == Reduce::kMean && of.end > of.begin;
      output[at] = divides ? value / Real(of.end - of.begin) : value;
    } else {
      output.partials[at] = value;
    }
  }
};

// Writes all but the narrow edge outputs. Each lane runs down the edges, a feature at a time.
template <class Message>
GK_DEVICE void scan_by_feature(const Pass& pass, const Message& message, const Piece& piece) {
  typename Message::Real results[Message::kOutputs], across_features[Message::kOutputs] = {};
  for (Index feature = pass.lane(); feature < pass.width; feature += pass.lanes) {
    State<Message> states[Message::kOutputs];
#pragma unroll 4
    for (Index slot = piece.begin; slot < piece.end; ++slot) {
      const Element at = pass.element(piece.row, slot, feature);
      message.evaluate(at, results);
      message.for_each_output([&](auto output, int i) {
        if (output.kPerRow) states[i].add(results[i], at.edge);
        if (!output.kPerRow && !output.kNarrow) output[at] = results[i];
      });
    }
    message.for_each_output([&](auto output, int i) {
      if (output.kPerRow && output.kNarrow) across_features[i] += states[i].value;
      if (output.kPerRow && !output.kNarrow) states[i].store(pass, output, piece, feature);
    });
  }
  message.for_each_output([&](auto output, int i) {
    if (!output.kPerRow || !output.kNarrow) return;
    const State<Message> total{pass.sum_over_team(across_features[i])};
    if (pass.lane() == 0) total.store(pass, output, piece, 0);
  });
}

// Writes the narrow edge outputs, which are rounded once and so need all their features at a time.
template <class Message>
GK_DEVICE void scan_by_edge(const Pass& pass, const Message& message, const Piece& piece) {
  bool is_needed = false;
  message.for_each_output(
      [&](auto output, int) { is_needed |= !output.kPerRow && output.kNarrow; });
  if (!is_needed) return;
  for (Index slot = piece.begin; slot < piece.end; ++slot) {
    typename Message::Real results[Message::kOutputs], sums[Message::kOutputs] = {};
    Element at = pass.element(piece.row, slot, pass.lane());
    for (; at.feature < pass.width; at.feature += pass.lanes) {
      message.evaluate(at, results);
      for (int i = 0; i < Message::kOutputs; ++i) sums[i] += results[i];
    }
    message.for_each_output([&](auto output, int i) {
      if (output.kPerRow || !output.kNarrow) return;
      const auto total = pass.sum_over_team(sums[i]);
      if (pass.lane() == 0) output[at] = total;
    });
  }
}

// A team for each window, first since those pieces are long, and then one for each row's start.
template <class Message>
GK_DEVICE void scan_pieces(const Pass& pass, const Message& message) {
  const Index row = pass.team() - pass.windows;
  Piece piece;
  if (row >= pass.rows || (row < 0 && !pass.find_later_chunk(pass.team(), piece))) return;
  if (row >= 0) piece = pass.piece(row, pass.rowptr[row]);
  scan_by_feature(pass, message, piece);
  scan_by_edge(pass, message, piece);
}

// A team for each window. The one that finds a hub's second chunk merges its partials, in order.
template <class Message>
GK_DEVICE void merge_hubs(const Pass& pass, const Message& message) {
  Piece found;
  if (pass.team() >= pass.windows || !pass.find_later_chunk(pass.team(), found)) return;
  const Piece hub{found.row, pass.rowptr[found.row], pass.rowptr[found.row + 1], -1};
  if (found.begin != hub.begin + pass.chunk) return;
  message.for_each_output([&](auto output, int) {
    const Index features = !output.kPerRow ? 0 : output.kNarrow ? 1 : pass.width;
    for (Index feature = pass.lane(); feature < features; feature += pass.lanes) {
      State<Message> state;
      for (Index slot = hub.begin; slot < hub.end; slot += pass.chunk) {
        const Element at{pass.piece(hub.row, slot).partial, 0, 0, feature, pass.width};
        state.add(output.partials[at], state.kPicks ? pass.partial_winner[at] : 0);
      }
      state.store(pass, output, hub, feature);
    }
  });
}

}  // namespace gk::custom
