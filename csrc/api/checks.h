// The argument checks that entry points share. Past them, a kernel stays inside its buffers.
#pragma once

#include "core/backend.h"
#include "core/error.h"

namespace gk::api {

class Checker {
 public:
  Checker(const char* op, const Context& context) : op_(op), context_(context) {}

  template <class... Parts>
  void require(bool holds, Error::Kind kind, const Parts&... parts) const {
    if (!holds) fail(kind, op_, ": ", parts...);
  }

  // Returns the dtype.
  DType floating(const char* name, const View& view) const;

  void matrix(const char* name, const View& view, DType dtype, int64_t rows, int64_t width) const;
  void optional(const char* name, const View& view, DType dtype, int64_t rows, int64_t width) const;
  void contiguous(const char* name, const View& view, DType dtype, int64_t rows,
                  int64_t width = 1) const;

  void splits_into_heads(const char* name, const View& view, int64_t heads) const;

  void on_device(const char* name, int device) const;

  // A graph's indices were checked when it was built. Segments are checked at every call.
  void graph(const Csr& csr) const;
  void graph_or_segments(const Csr& csr) const;
  void transposed(const Csr& csr, const Csr& transposed) const;

  // Calls one of the kernels for the context's device, and adds the op's name to its errors.
  template <class Function, class... Args>
  auto run(Function Backend::* kernel, const Args&... args) const {
    const Function function = backend().*kernel;
    require(function, Error::kValue, "runs on the CPU only: expected the graph there");
    try {
      return function(context_, args...);
    } catch (const Error& error) {
      fail(error.kind, op_, ": ", error.what());
    }
  }

 private:
  const Backend& backend() const;

  const char* op_;
  const Context& context_;
};

}  // namespace gk::api
