// The encodings and the runner of custom CPU kernels have no CUDA code, so the emulated module
// leaves them out.
#include "python/bindings.h"

void gk::python::bind_encodings(py::module_&) {}
void gk::python::bind_custom(py::module_&) {}
