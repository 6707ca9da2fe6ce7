// The bindings of csrc/encodings, whose arguments gnnkern.encodings has checked.
#pragma once

#include "python/bindings.h"

namespace gk::python {

void bind_structure(py::module_& module);
void bind_anchors(py::module_& module);
void bind_paths(py::module_& module);

}  // namespace gk::python
