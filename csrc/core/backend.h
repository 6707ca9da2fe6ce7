// What each device, and on the CPU each instruction set, provides.
#pragma once

#include "core/arguments.h"
#include "core/context.h"
#include "core/extract.h"

namespace gk {

template <class Args>
using Kernel = void (*)(const Context&, const Args&);

// A kernel that the device lacks is null.
struct Backend {
  Kernel<ReduceArgs> reduce;
  Kernel<SpmmBackwardArgs> spmm_backward;
  Kernel<SddmmArgs> sddmm;
  Kernel<GatherArgs> gather;
  Kernel<SoftmaxArgs> softmax;
  Kernel<SoftmaxBackwardArgs> softmax_backward;
  Kernel<AttentionArgs> attention;
  Kernel<AttentionBackwardArgs> attention_backward;

  BuildReport (*build)(const Context&, const BuildArgs&);
  // Columns come out sorted within each row. Returns BuildReport::identity, or false where
  // finding out would synchronise.
  bool (*transpose)(const Context&, const Csr&, const CsrOutput&);

  Kernel<KhopArgs> khop;
  Kernel<PprArgs> ppr;
  Kernel<KatzArgs> katz;
  Kernel<SimrankArgs> simrank;
  Kernel<InducedArgs> induced;
};

}  // namespace gk
