#include <pybind11/stl.h>

#include "python/bindings.h"

namespace gk::python {
namespace {

using Tensor = py::handle;

py::dict khop(const py::tuple& where, py::handle graph, int64_t max_nodes, Tensor roots,
              int64_t hops, const std::vector<int64_t>& fanouts, uint64_t seed) {
  Call call(where);
  const ExtractArgs shared{call.csr(graph), max_nodes};
  call.run(library().khop,
           KhopArgs{shared, call.view(roots), hops, fanouts.data(), std::ssize(fanouts), seed});
  return call.results();
}

py::dict ppr(const py::tuple& where, py::handle graph, int64_t max_nodes, Tensor roots, int64_t k,
             double alpha, double eps, double threshold, Tensor weight) {
  Call call(where);
  call.run(library().ppr, PprArgs{{call.csr(graph), max_nodes},
                                  call.view(roots),
                                  k,
                                  alpha,
                                  eps,
                                  threshold,
                                  call.view(weight)});
  return call.results();
}

py::dict katz(const py::tuple& where, py::handle graph, int64_t max_nodes, Tensor roots, int64_t k,
              double beta, int64_t hops) {
  Call call(where);
  call.run(library().katz, KatzArgs{{call.csr(graph), max_nodes}, call.view(roots), k, beta, hops});
  return call.results();
}

py::dict simrank(const py::tuple& where, py::handle graph, int64_t max_nodes, Tensor roots,
                 py::handle transposed, int64_t k, double decay, int64_t samples, uint64_t seed) {
  Call call(where);
  const ExtractArgs shared{call.csr(graph), max_nodes};
  call.run(library().simrank,
           SimrankArgs{shared, call.csr(transposed), call.view(roots), k, decay, samples, seed});
  return call.results();
}

py::dict induced(const py::tuple& where, py::handle graph, int64_t max_nodes, Tensor nodes,
                 py::handle members, bool pairs) {
  Call call(where);
  call.run(library().induced,
           InducedArgs{{call.csr(graph), max_nodes}, call.view(nodes), call.csr(members), pairs});
  return call.results();
}

}  // namespace

void bind_extract(py::module_& module) {
  module.def("khop", khop);
  module.def("ppr", ppr);
  module.def("katz", katz);
  module.def("simrank", simrank);
  module.def("induced", induced);
}

}  // namespace gk::python
