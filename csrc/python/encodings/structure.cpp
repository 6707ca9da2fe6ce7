#include "encodings/structure.h"

#include "python/encodings/encodings.h"

namespace gk::python {

void bind_structure(py::module_& module) {
  using py::handle;
  module.attr("UNTIL_STABLE") = encodings::kUntilStable;
  module.def("refine", [](const py::tuple& where, handle graph, handle ptr, handle start,
                          int64_t iterations, handle colors, handle digests) {
    Call call(where);
    call.run(encodings::refine,
             encodings::RefineArgs{call.csr(graph), call.view(ptr), call.view(start), iterations,
                                   call.view(colors), call.view(digests)});
  });
  module.def(
      "closed_walks", [](const py::tuple& where, handle graph, handle transposed, handle out) {
        Call call(where);
        call.run(encodings::closed_walks,
                 encodings::ClosedWalkArgs{call.csr(graph), call.csr(transposed), call.view(out)});
      });
  module.def("cycle_counts", [](const py::tuple& where, handle graph, handle out) {
    Call call(where);
    call.run(encodings::cycle_counts, encodings::CycleArgs{call.csr(graph), call.view(out)});
  });
}

}  // namespace gk::python
