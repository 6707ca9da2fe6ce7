#include "python/encodings/encodings.h"

namespace gk::python {

void bind_encodings(py::module_& module) {
  bind_structure(module);
  bind_anchors(module);
  bind_paths(module);
}

}  // namespace gk::python
