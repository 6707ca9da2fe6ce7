// SpMM for graphs so dense that it pays to bring sources into the cache one block at a time.
#pragma once

#include "core/context.h"
#include "core/csr.h"

namespace gk::cpu::GK_ISA {

// out[row] = sum(weight[edge] * x[column]), divided as a mean or its gradient needs.
struct BlockedSum {
  const Csr& csr;
  View x, weight, out;
  const Csr* row_divisors = nullptr;  // their degrees
  const Csr* column_divisors = nullptr;
};

// Returns false, having done nothing, where blocks would not pay.
bool sum_in_blocks(const Context&, const BlockedSum&);

}  // namespace gk::cpu::GK_ISA
