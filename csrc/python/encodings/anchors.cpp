#include "encodings/anchors.h"

#include "python/encodings/encodings.h"

namespace gk::python {
namespace {

void anchor_sets(const py::tuple& where, py::handle ptr, py::handle levels, int64_t copies,
                 uint64_t seed, py::handle sets) {
  Call call(where);
  call.run(encodings::anchor_sets, encodings::AnchorSetsArgs{call.view(ptr), call.view(levels),
                                                             copies, seed, call.view(sets)});
}

void anchor_distances(const py::tuple& where, py::handle graph, py::handle ptr, py::handle sets,
                      py::handle distance, py::handle nearest, py::handle occupied) {
  Call call(where);
  call.run(
      encodings::anchor_distances,
      encodings::AnchorDistancesArgs{call.csr(graph), call.view(ptr), call.view(sets),
                                     call.view(distance), call.view(nearest), call.view(occupied)});
}

}  // namespace

void bind_anchors(py::module_& module) {
  module.def("anchor_sets", anchor_sets);
  module.def("anchor_distances", anchor_distances);
}

}  // namespace gk::python
