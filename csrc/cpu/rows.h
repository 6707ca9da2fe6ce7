// For traversals, which read a graph one row at a time.
#pragma once

#include <span>

#include "core/csr.h"

namespace gk::cpu {

inline std::span<const int32_t> row_of(const Csr& graph, int64_t node) {
  return {graph.column + graph.rowptr[node], size_t(graph.degree(node))};
}

}  // namespace gk::cpu
