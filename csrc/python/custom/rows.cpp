// Runs row functions that were compiled at run time, on the schedule of the built-in kernels.
#include "cpu/memory.h"
#include "cpu/schedule.h"
#include "python/bindings.h"

namespace gk::python {
namespace {

// See gnnkern/custom/_cpu.py, which also lays out `frame` and the states.
struct RowProgram {
  void (*fold)(const char* frame, char* state, int64_t row, int64_t begin, int64_t end);
  void (*merge)(const char* frame, char* state, const char* later);
  void (*finish)(const char* frame, const char* state, int64_t row, int64_t degree);
  const char* frame;
  int64_t state_bytes;
};

void walk_rows(const char*, const Context& context, const RowProgram& program, const Csr& csr,
               int64_t width) {
  cpu::Schedule schedule(context, csr, width);
  const int64_t partials = partial_count(csr.edges);
  // The spare line keeps one worker's prefetcher off the next one's state.
  const int64_t stride = program.state_bytes + cpu::kCacheLine;
  char* const states = context.workspace<char>((partials + schedule.workers()) * stride);

  schedule.for_each_batch([&](const cpu::Batch& batch) {
    char* state = states + (batch.is_chunk() ? batch.partial : partials + batch.worker) * stride;
    batch.for_each_row([&](int64_t row, int64_t begin, int64_t end) {
      program.fold(program.frame, state, row, batch.first_slot + begin, batch.first_slot + end);
      if (!batch.is_chunk()) program.finish(program.frame, state, row, end - begin);
    });
  });
  schedule.for_each_hub([&](int64_t row) {
    char* first = states + partial_index(csr.rowptr[row], csr.rowptr[row]) * stride;
    for_each_partial(csr, row, [&](int64_t partial) {
      const char* state = states + partial * stride;
      if (state != first) program.merge(program.frame, first, state);
    });
    program.finish(program.frame, first, row, csr.degree(row));
  });
}

void run_rows(const py::tuple& where, py::handle adjacency, int64_t width, uintptr_t fold,
              uintptr_t merge, uintptr_t finish, const py::bytes& frame, int64_t state_bytes,
              const py::list& outputs) {
  Call call(where);
  for (py::handle output : outputs) cpu::prepare_output(call.view(output));
  const RowProgram program{reinterpret_cast<decltype(RowProgram::fold)>(fold),
                           reinterpret_cast<decltype(RowProgram::merge)>(merge),
                           reinterpret_cast<decltype(RowProgram::finish)>(finish),
                           PyBytes_AS_STRING(frame.ptr()), state_bytes};
  call.run(walk_rows, program, call.csr(adjacency), width);
}

}  // namespace

void bind_custom(py::module_& module) { module.def("run_rows", run_rows); }

}  // namespace gk::python
