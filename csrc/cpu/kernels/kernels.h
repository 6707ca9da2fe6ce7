// The vector kernels of one instruction set.
#pragma once

#include "core/arguments.h"
#include "core/context.h"

namespace gk::cpu::GK_ISA {

void reduce(const Context&, const ReduceArgs&);
void spmm_backward(const Context&, const SpmmBackwardArgs&);
void sddmm(const Context&, const SddmmArgs&);
void gather(const Context&, const GatherArgs&);
void softmax(const Context&, const SoftmaxArgs&);
void softmax_backward(const Context&, const SoftmaxBackwardArgs&);
void attention(const Context&, const AttentionArgs&);
void attention_backward(const Context&, const AttentionBackwardArgs&);

}  // namespace gk::cpu::GK_ISA
