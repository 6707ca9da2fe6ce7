// Sets of anchor nodes, and each node's way to the nearest anchor of each set.
//
// `sets` is a [nodes, sets] matrix of bytes: a column holds one set for each member graph.
#pragma once

#include "core/context.h"
#include "core/csr.h"

namespace gk::encodings {

struct AnchorSetsArgs {
  View ptr;     // int64 [members + 1]
  View levels;  // int64 [members], from 1 to 30
  int64_t copies;
  uint64_t seed;
  View sets;  // out, zero on entry
};

// Fills a member's first `copies * levels^2` columns. Level i takes `copies * levels` of them, and
// holds each node with probability 2^-i.
void anchor_sets(const char* op, const Context& context, const AnchorSetsArgs& args);

struct AnchorDistancesArgs {
  Csr graph;
  View ptr;  // int64 [members + 1]
  View sets;
  View distance;  // out, int32 [nodes, sets]; -1 where no path leads to the set
  View nearest;   // out, likewise; the lowest id among equally near anchors
  View occupied;  // out, bytes [members, sets]
};

void anchor_distances(const char* op, const Context& context, const AnchorDistancesArgs& args);

}  // namespace gk::encodings
