// Decides whether a graph is dense enough for source blocking, and cuts it into panels if so.
#pragma once

#include "core/context.h"
#include "core/csr.h"
#include "cpu/parallel.h"

namespace gk::cpu {

// Blocks decide the order of additions, so they never depend on the number of threads.
class Blocking {
 public:
  // The most bytes of each source that a block holds.
  static constexpr int kSlabBytes = 256;

  Blocking(const Csr& csr, int64_t row_bytes);

  GK_INLINE bool pays() const { return pays_; }
  GK_INLINE int64_t sources_per_block() const { return sources_per_block_; }

  // Calls `body(first row, end row)` for panels of equal work.
  void for_each_panel(const Context& context, Callback<int64_t, int64_t> body) const;

 private:
  const Csr& csr_;
  int64_t sources_per_block_;
  int64_t blocks_;
  bool pays_;
};

}  // namespace gk::cpu
