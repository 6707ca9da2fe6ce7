// What only a backend can find wrong, because it lies in device memory. api/ adds the op's name.
#pragma once

#include "core/csr.h"
#include "core/error.h"

namespace gk {

[[noreturn]] inline void fail_out_of_range(const char* name, int64_t id, int64_t position,
                                           int64_t num_nodes) {
  fail(Error::kIndex, "expected ", name, " to hold ids in [0, ", num_nodes, "), got ", id,
       " at position ", position);
}

[[noreturn]] inline void fail_equal_ends(int64_t id, int64_t position) {
  fail(Error::kValue, "expected roots to pair distinct nodes, got (", id, ", ", id,
       ") at position ", position);
}

[[noreturn]] inline void fail_short_member(int64_t member, bool pairs) {
  if (pairs) {
    fail(Error::kValue, "expected ptr to give each member a pair, got under two nodes for member ",
         member);
  }
  fail(Error::kValue, "expected ptr to give each member a root, got no nodes for member ", member);
}

[[noreturn]] inline void fail_repeated_node(int64_t id, int64_t member) {
  fail(Error::kValue, "expected nodes to be distinct within a member, got ", id,
       " twice in member ", member);
}

[[noreturn]] inline void fail_row_too_long(int64_t node, int64_t degree) {
  fail(Error::kValue, "expected at most ", kMaxNodes, " edges into a node, got ", degree,
       " into node ", node);
}

[[noreturn]] inline void fail_bad_weight(double weight, int64_t edge) {
  fail(Error::kValue, "expected weight to be non-negative and finite, got ", weight, " for edge ",
       edge);
}

[[noreturn]] inline void fail_batch_too_large(int64_t limit, const char* things) {
  fail(Error::kValue, "expected at most ", limit, " ", things,
       " in all subgraphs together, got more: extract fewer at a time");
}

}  // namespace gk
