#include "python/bindings.h"

namespace gk::python {
namespace {

using Tensor = py::handle;

py::tuple build(const py::tuple& where, Tensor source, Tensor destination, int64_t num_sources,
                Tensor rowptr, Tensor column, Tensor edge_id) {
  Call call(where);
  const CsrOutput out{call.view(rowptr), call.view(column), call.view(edge_id)};
  const BuildReport report = call.run(
      library().build, BuildArgs{call.view(source), call.view(destination), num_sources, out});
  return py::make_tuple(report.first_bad_edge, report.identity);
}

bool transpose(const py::tuple& where, py::handle adjacency, Tensor rowptr, Tensor column,
               Tensor edge_id) {
  Call call(where);
  const CsrOutput out{call.view(rowptr), call.view(column), call.view(edge_id)};
  return call.run(library().transpose, call.csr(adjacency), out);
}

}  // namespace

void bind_graph(py::module_& module) {
  module.attr("MAX_NODES") = kMaxNodes;
  module.attr("MAX_EDGES") = kMaxEdges;
  module.def("build", build);
  module.def("transpose", transpose);
}

}  // namespace gk::python
