// Shortest paths between all pairs of nodes within each member graph.
#pragma once

#include "core/context.h"
#include "core/csr.h"

namespace gk::encodings {

struct PathSearch {
  Csr graph;
  View ptr;  // int64 [G + 1], the members' node offsets
  int64_t max_length;
};

struct PathCountArgs {
  PathSearch search;
  View destinations;  // int64 [K]
  View steps;         // out: int64 [K], the total length of the paths into each
};

// A destination's row holds one pair for each source in its member.
struct PathArgs {
  PathSearch search;
  View pair_ptr;  // int64 [G + 1]
  View step_ptr;  // int64 [N + 1], the running sum of `steps`; absent for distances alone
  View distance;  // out: int32 [pairs], -1 without a path
  View path_ptr;  // out: int64 [pairs + 1], all but the last
  View edge_id;   // out: int32 [steps]
};

void count_path_steps(const char* op, const Context& context, const PathCountArgs& args);
void shortest_paths(const char* op, const Context& context, const PathArgs& args);

}  // namespace gk::encodings
