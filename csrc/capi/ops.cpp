// Reductions, SDDMM, gathers and softmax. A backward pass is made of the same few kernels, so it
// checks its matrices first under the names that its caller knows.
#include "api/api.h"
#include "capi/graph.h"

using namespace gk;
using namespace gk::capi;

namespace {

using Matrix = const gnnkern_matrix*;
using Graph = const gnnkern_graph&;

static_assert(GNNKERN_SUM == int(Reduce::kSum) && GNNKERN_MEAN == int(Reduce::kMean) &&
              GNNKERN_MAX == int(Reduce::kMax) && GNNKERN_MIN == int(Reduce::kMin));

Share read_share(Call& call, int32_t reduce, Matrix winner, Use use) {
  const auto how = Reduce(in_range("reduce", reduce, GNNKERN_SUM, GNNKERN_MIN));
  if (!picks_winner(how)) return {how};
  return {how, use == Use::kOutput ? call.optional("winner", winner, use)
                                   : call.required("winner", winner, use)};
}

bool is_source(int32_t end) {
  return in_range("end", end, GNNKERN_SRC, GNNKERN_DST) == GNNKERN_SRC;
}

// The floating input that decides the dtype and width of the others.
View features(Call& call, const char* name, Matrix matrix, int64_t rows, Use use = Use::kInput) {
  const View view = call.required(name, matrix, use);
  call.check.matrix(name, view, call.check.floating(name, view), rows, view.width);
  return view;
}

View matching(Call& call, const char* name, Matrix matrix, const View& like, int64_t rows,
              Use use = Use::kInput) {
  const View view = call.required(name, matrix, use);
  call.check.matrix(name, view, like.dtype, rows, like.width);
  return view;
}

View optional_gradient(Call& call, const char* name, Matrix matrix, const View& like,
                       int64_t rows) {
  const View view = call.optional(name, matrix, Use::kOutput);
  call.check.optional(name, view, like.dtype, rows, like.width);
  return view;
}

void reduce_rows(Call& call, const Csr& csr, Lookup lookup, int32_t reduce, Matrix x, Matrix weight,
                 Matrix out, Matrix winner) {
  const Share share = read_share(call, reduce, winner, Use::kOutput);
  call.run(api::reduce, ReduceArgs{csr, lookup, share.reduce, call.required("x", x),
                                   call.optional("weight", weight),
                                   call.required("out", out, Use::kOutput), share.winner});
}

}  // namespace

gnnkern_status gnnkern_spmm(const gnnkern_context* context, const gnnkern_graph* handle,
                            int32_t reduce, Matrix x, Matrix weight, Matrix out, Matrix winner) {
  return on_graph(__func__, context, handle, [&](Call& call, Graph graph) {
    reduce_rows(call, graph.csr, Lookup::kColumn, reduce, x, weight, out, winner);
  });
}

gnnkern_status gnnkern_spmm_backward(const gnnkern_context* context, const gnnkern_graph* handle,
                                     int32_t reduce, Matrix x, Matrix weight, Matrix winner,
                                     Matrix grad_out, Matrix grad_x, Matrix grad_weight) {
  return on_graph(__func__, context, handle, [&](Call& call, Graph graph) {
    const Csr& csr = graph.csr;
    const Share share = read_share(call, reduce, winner, Use::kSaved);
    const View grad = features(call, "grad_out", grad_out, csr.rows);
    const View weights = call.optional("weight", weight);
    const View to_x = optional_gradient(call, "grad_x", grad_x, grad, csr.columns);
    if (const View to_weight = call.optional("grad_weight", grad_weight, Use::kOutput)) {
      require(bool(weights), "expected weight beside grad_weight, got none");
      call.check.matrix("grad_weight", to_weight, accumulator_of(grad.dtype), csr.edges,
                        weights.width);
      call.check.splits_into_heads("grad_out", grad, weights.width);
      const View key = matching(call, "x", x, grad, csr.columns);
      call.run(api::sddmm, SddmmArgs{csr, share, grad, key, to_weight});
    }
    if (to_x)
      call.run(api::spmm_backward,
               SpmmBackwardArgs{csr, graph.transposed(call), share, grad, weights, to_x});
  });
}

gnnkern_status gnnkern_sddmm(const gnnkern_context* context, const gnnkern_graph* handle,
                             Matrix query, Matrix key, Matrix out) {
  return on_graph(__func__, context, handle, [&](Call& call, Graph graph) {
    call.run(api::sddmm,
             SddmmArgs{graph.csr, Share{}, call.required("query", query), call.required("key", key),
                       call.required("out", out, Use::kOutput)});
  });
}

gnnkern_status gnnkern_sddmm_backward(const gnnkern_context* context, const gnnkern_graph* handle,
                                      Matrix query, Matrix key, Matrix grad_out, Matrix grad_query,
                                      Matrix grad_key) {
  return on_graph(__func__, context, handle, [&](Call& call, Graph graph) {
    const Csr& csr = graph.csr;
    const View queries = features(call, "query", query, csr.rows);
    const View keys = matching(call, "key", key, queries, csr.columns);
    const View grad = call.required("grad_out", grad_out);
    call.check.matrix("grad_out", grad, accumulator_of(queries.dtype), csr.edges, grad.width);
    call.check.splits_into_heads("query", queries, grad.width);
    const View to_query = optional_gradient(call, "grad_query", grad_query, queries, csr.rows);
    const View to_key = optional_gradient(call, "grad_key", grad_key, keys, csr.columns);
    if (to_query)
      call.run(api::reduce, ReduceArgs{csr, Lookup::kColumn, Reduce::kSum, keys, grad, to_query});
    if (to_key)
      call.run(api::spmm_backward,
               SpmmBackwardArgs{csr, graph.transposed(call), Share{}, queries, grad, to_key});
  });
}

gnnkern_status gnnkern_gather(const gnnkern_context* context, const gnnkern_graph* handle,
                              int32_t end, Matrix x, Matrix out) {
  return on_graph(__func__, context, handle, [&](Call& call, Graph graph) {
    call.run(api::gather,
             GatherArgs{graph.csr, is_source(end) ? Lookup::kColumn : Lookup::kRow, Share{},
                        call.required("x", x), call.required("out", out, Use::kOutput)});
  });
}

gnnkern_status gnnkern_gather_backward(const gnnkern_context* context, const gnnkern_graph* handle,
                                       int32_t end, Matrix grad_out, Matrix grad_x) {
  return on_graph(__func__, context, handle, [&](Call& call, Graph graph) {
    const Csr& csr = is_source(end) ? graph.transposed(call) : graph.csr;
    const View grad = features(call, "grad_out", grad_out, csr.edges);
    const View to_x = matching(call, "grad_x", grad_x, grad, csr.rows, Use::kOutput);
    call.run(api::reduce, ReduceArgs{csr, Lookup::kEdge, Reduce::kSum, grad, View{}, to_x});
  });
}

gnnkern_status gnnkern_edge_reduce(const gnnkern_context* context, const gnnkern_graph* handle,
                                   int32_t reduce, Matrix x, Matrix out, Matrix winner) {
  return on_graph(__func__, context, handle, [&](Call& call, Graph graph) {
    reduce_rows(call, graph.csr, Lookup::kEdge, reduce, x, nullptr, out, winner);
  });
}

gnnkern_status gnnkern_edge_reduce_backward(const gnnkern_context* context,
                                            const gnnkern_graph* handle, int32_t reduce,
                                            Matrix winner, Matrix grad_out, Matrix grad_x) {
  return on_graph(__func__, context, handle, [&](Call& call, Graph graph) {
    const Share share = read_share(call, reduce, winner, Use::kSaved);
    const View grad = features(call, "grad_out", grad_out, graph.csr.rows);
    const View to_x = matching(call, "grad_x", grad_x, grad, graph.csr.edges, Use::kOutput);
    call.run(api::gather, GatherArgs{graph.csr, Lookup::kRow, share, grad, to_x});
  });
}

gnnkern_status gnnkern_edge_softmax(const gnnkern_context* context, const gnnkern_graph* handle,
                                    Matrix x, Matrix out) {
  return on_graph(__func__, context, handle, [&](Call& call, Graph graph) {
    call.run(api::softmax, SoftmaxArgs{graph.csr, call.required("x", x),
                                       call.required("out", out, Use::kOutput)});
  });
}

gnnkern_status gnnkern_edge_softmax_backward(const gnnkern_context* context,
                                             const gnnkern_graph* handle, Matrix out,
                                             Matrix grad_out, Matrix grad_x) {
  return on_graph(__func__, context, handle, [&](Call& call, Graph graph) {
    const int64_t edges = graph.csr.edges;
    const View weights = features(call, "out", out, edges, Use::kSaved);
    const View grad = matching(call, "grad_out", grad_out, weights, edges);
    const View to_x = matching(call, "grad_x", grad_x, weights, edges, Use::kOutput);
    call.run(api::softmax_backward, SoftmaxBackwardArgs{graph.csr, weights, grad, to_x});
  });
}
