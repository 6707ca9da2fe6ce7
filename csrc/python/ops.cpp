#include "python/bindings.h"

namespace gk::python {
namespace {

using Tensor = py::handle;
using Adjacency = py::handle;

void reduce(const py::tuple& where, Adjacency adjacency, Tensor x, Tensor weight, int lookup,
            int how, Tensor out, Tensor winner) {
  Call call(where);
  call.run(library().reduce,
           ReduceArgs{call.csr(adjacency), Lookup(lookup), Reduce(how), call.view(x),
                      call.view(weight), call.view(out), call.view(winner)});
}

void spmm_backward(const py::tuple& where, Adjacency adjacency, Tensor grad, Tensor weight,
                   Tensor winner, int how, Tensor out) {
  Call call(where);
  call.run(library().spmm_backward,
           SpmmBackwardArgs{call.csr(adjacency), call.csr(adjacency.attr("transposed")),
                            Share{Reduce(how), call.view(winner)}, call.view(grad),
                            call.view(weight), call.view(out)});
}

void sddmm(const py::tuple& where, Adjacency adjacency, Tensor query, Tensor key, Tensor winner,
           int how, Tensor out) {
  Call call(where);
  call.run(library().sddmm, SddmmArgs{call.csr(adjacency), Share{Reduce(how), call.view(winner)},
                                      call.view(query), call.view(key), call.view(out)});
}

void gather(const py::tuple& where, Adjacency adjacency, Tensor x, Tensor winner, int lookup,
            int how, Tensor out) {
  Call call(where);
  call.run(library().gather,
           GatherArgs{call.csr(adjacency), Lookup(lookup), Share{Reduce(how), call.view(winner)},
                      call.view(x), call.view(out)});
}

void softmax(const py::tuple& where, Adjacency adjacency, Tensor x, Tensor out) {
  Call call(where);
  call.run(library().softmax, SoftmaxArgs{call.csr(adjacency), call.view(x), call.view(out)});
}

void softmax_backward(const py::tuple& where, Adjacency adjacency, Tensor weights, Tensor grad,
                      Tensor out) {
  Call call(where);
  call.run(library().softmax_backward, SoftmaxBackwardArgs{call.csr(adjacency), call.view(weights),
                                                           call.view(grad), call.view(out)});
}

// Both passes of attention take these, as one tuple.
AttentionArgs attention_args(Call& call, Adjacency adjacency, const py::tuple& forward) {
  enum {
    kScore,
    kParameter,
    kRate,
    kSeed,
    kQuery,
    kKey,
    kValue,
    kAtt,
    kBias,
    kOut,
    kUnrounded,
    kNorms,
    kWeights
  };
  const View seed = call.view(forward[kSeed]), normalisers = call.view(forward[kNorms]);
  return {.csr = call.csr(adjacency),
          .score = Score(forward[kScore].cast<int>()),
          .parameter = forward[kParameter].cast<double>(),
          .heads = normalisers.width / 2,
          .dropout = forward[kRate].cast<double>(),
          .seed = seed && seed.device == kCpu ? *seed.flat<uint64_t>() : 0,
          .device_seed = seed.device == kCpu ? nullptr : seed.flat<uint64_t>(),
          .query = call.view(forward[kQuery]),
          .key = call.view(forward[kKey]),
          .value = call.view(forward[kValue]),
          .att = call.view(forward[kAtt]),
          .bias = call.view(forward[kBias]),
          .out = call.view(forward[kOut]),
          .unrounded = call.view(forward[kUnrounded]),
          .normalisers = normalisers,
          .weights = call.view(forward[kWeights])};
}

void attention(const py::tuple& where, Adjacency adjacency, const py::tuple& forward) {
  Call call(where);
  call.run(library().attention, attention_args(call, adjacency, forward));
}

void attention_backward(const py::tuple& where, Adjacency adjacency, const py::tuple& forward,
                        Tensor grad_out, Tensor grad_weights, Tensor grad_query, Tensor grad_key,
                        Tensor grad_value, Tensor grad_att, Tensor grad_scores) {
  Call call(where);
  call.run(
      library().attention_backward,
      AttentionBackwardArgs{attention_args(call, adjacency, forward),
                            call.csr(adjacency.attr("transposed")), call.view(grad_out),
                            call.view(grad_weights), call.view(grad_query), call.view(grad_key),
                            call.view(grad_value), call.view(grad_att), call.view(grad_scores)});
}

}  // namespace

void bind_ops(py::module_& module) {
  module.def("reduce", reduce);
  module.def("spmm_backward", spmm_backward);
  module.def("sddmm", sddmm);
  module.def("gather", gather);
  module.def("softmax", softmax);
  module.def("softmax_backward", softmax_backward);
  module.def("attention", attention);
  module.def("attention_backward", attention_backward);
}

}  // namespace gk::python
