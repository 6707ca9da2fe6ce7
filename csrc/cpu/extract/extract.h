// The CPU's extractors. They chase pointers, so one build serves every instruction set.
#pragma once

#include "core/context.h"
#include "core/extract.h"

namespace gk::cpu {

void khop(const Context&, const KhopArgs&);
void ppr(const Context&, const PprArgs&);
void katz(const Context&, const KatzArgs&);
void simrank(const Context&, const SimrankArgs&);
void induced(const Context&, const InducedArgs&);

}  // namespace gk::cpu
