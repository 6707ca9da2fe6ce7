// The encodings have no CUDA code, so the emulated module leaves them out.
#include "python/bindings.h"

void gk::python::bind_encodings(py::module_&) {}
