// The arguments of extraction. It selects nodes for each root, then induces the edges among them.
//
// The results, which a backend asks of its Caller by name, for M members, N nodes and E edges:
//   ptr int64 [M + 1]      node_id int64 [N]    hop int64 [N]        score float32 [N]
//   rowptr int64 [N + 1]   column int32 [E]     edge_id int64 [E]
// A member's root comes first, and its other nodes in order of id unless the caller listed them.
// A row keeps the order that it has in the parent.
//
// Roots of width 2 are pairs of distinct nodes. A pair's member unites what its ends would select
// alone, has both ends first, and lacks the edges between them.
#pragma once

#include "core/csr.h"

namespace gk {

struct ExtractArgs {
  Csr graph;                      // square, each row in order of column
  int64_t max_nodes = kMaxNodes;  // of the whole batch
};

struct KhopArgs : ExtractArgs {
  View roots;  // int64 [M] or [M, 2], contiguous
  int64_t hops;
  const int64_t* fanouts;  // on the host; the last one also serves all later hops
  int64_t num_fanouts;
  uint64_t seed;
};

struct PprArgs : ExtractArgs {
  View roots;  // int64 [M] or [M, 2], contiguous
  int64_t k;
  double alpha;
  double eps;
  double threshold = 0;  // the least score to select, as a fraction of the root's
  View weight = {};      // float32 or float64 [edges], optional; checked where it is read
};

struct KatzArgs : ExtractArgs {
  View roots;  // int64 [M] or [M, 2], contiguous
  int64_t k;
  double beta;
  int64_t hops;
};

struct SimrankArgs : ExtractArgs {
  Csr transposed;
  View roots;  // int64 [M] or [M, 2], contiguous
  int64_t k;
  double decay;
  int64_t samples;
  uint64_t seed;
};

struct InducedArgs : ExtractArgs {
  View nodes;          // int64 [N], contiguous
  Csr members;         // segments of `nodes`
  bool pairs = false;  // whether each starts with a pair, rather than a root
};

// The hop of a listed node that has no path to its root.
inline constexpr int kUnreachable = -1;

// The score of every node from an extractor that does not rank.
inline constexpr float kUnranked = 1;

}  // namespace gk
