#include "encodings/paths.h"

#include "python/encodings/encodings.h"

namespace gk::python {
namespace {

void count_path_steps(const py::tuple& where, py::handle graph, py::handle ptr, int64_t max_length,
                      py::handle destinations, py::handle steps) {
  Call call(where);
  const encodings::PathSearch search{call.csr(graph), call.view(ptr), max_length};
  call.run(encodings::count_path_steps,
           encodings::PathCountArgs{search, call.view(destinations), call.view(steps)});
}

void shortest_paths(const py::tuple& where, py::handle graph, py::handle ptr, int64_t max_length,
                    py::handle pair_ptr, py::handle step_ptr, py::handle distance,
                    py::handle path_ptr, py::handle edge_id) {
  Call call(where);
  const encodings::PathSearch search{call.csr(graph), call.view(ptr), max_length};
  call.run(encodings::shortest_paths,
           encodings::PathArgs{search, call.view(pair_ptr), call.view(step_ptr),
                               call.view(distance), call.view(path_ptr), call.view(edge_id)});
}

}  // namespace

void bind_paths(py::module_& module) {
  module.def("count_path_steps", count_path_steps);
  module.def("shortest_paths", shortest_paths);
}

}  // namespace gk::python
