// The entry points of extraction, in the manner of api.h. core/extract.h lists their results.
#pragma once

#include "core/context.h"
#include "core/extract.h"

namespace gk::api {

void khop(const char* op, const Context&, const KhopArgs&);
void ppr(const char* op, const Context&, const PprArgs&);
void katz(const char* op, const Context&, const KatzArgs&);
void simrank(const char* op, const Context&, const SimrankArgs&);
void induced(const char* op, const Context&, const InducedArgs&);

}  // namespace gk::api
