/* Bad input gives a status and a message. */
#include <math.h>

#include "support.h"

static gnnkern_graph *graph, *made;
static double x[E * F], y[E * F], z[E * F], out[E * F];

static gnnkern_status sum(const gnnkern_matrix* from, const gnnkern_matrix* to) {
  return gnnkern_spmm(NULL, graph, GNNKERN_SUM, from, NULL, to, NULL);
}

static gnnkern_status sum_in(const gnnkern_context* context) {
  return gnnkern_spmm(context, graph, GNNKERN_SUM, REAL(x, N, F), NULL, REAL(out, N, F), NULL);
}

#define STRIDED(data, stride) (&(gnnkern_matrix){data, N, F, stride, GNNKERN_FLOAT64})
#define CONTEXT(...) (&(gnnkern_context){.size = sizeof(gnnkern_context), __VA_ARGS__})
#define LIST(...) \
  IDS(((int64_t[]){__VA_ARGS__}), sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

static void test_matrices(void) {
  const gnnkern_matrix *from = REAL(x, N, F), *to = REAL(out, N, F);
  FAILS(VALUE, "gnnkern_spmm: expected x, got none", sum(NULL, to));
  FAILS(VALUE, "expected out", sum(from, NULL));
  FAILS(VALUE, "data of x", sum(REAL(NULL, N, F), to));
  FAILS(VALUE, "gnnkern_spmm: expected x of 5 x 6", sum(REAL(x, N - 1, F), to));
  FAILS(VALUE, "out of 5 x 6", sum(from, REAL(out, N, F - 1)));
  FAILS(VALUE, "possible size", sum(REAL(x, -1, F), to));
  FAILS(VALUE, "possible size", sum(REAL(x, N, -1), to));
  FAILS(VALUE, "possible size", sum(REAL(x, INT64_MAX, INT64_MAX), to));
  FAILS(VALUE, "possible size", sum(STRIDED(x, INT64_MAX), to));
  FAILS(VALUE, "stride of at least 6", sum(STRIDED(x, 0), to));
  FAILS(VALUE, "stride of at least 6", sum(STRIDED(x, -F), to));
  FAILS(VALUE, "out with a stride of 6", sum(from, STRIDED(out, F + 1)));
  FAILS(VALUE, "aligned to 8", sum(REAL((char*)x + 4, N, F), to));
  FAILS(VALUE, "overlap", sum(from, REAL(x + 1, N, F)));
  FAILS(TYPE, "dtype for x", sum(&(gnnkern_matrix){x, N, F, F, 7}, to));
  FAILS(TYPE, "dtype for x", sum(&(gnnkern_matrix){x, N, F, F, 0}, to));
  FAILS(TYPE, "floating", sum(MATRIX(INT64, x, N, F), to));
  FAILS(TYPE, "out of dtype float64", sum(from, MATRIX(FLOAT32, out, N, F)));
}

static void test_contexts(void) {
  struct {
    gnnkern_context known;
    int64_t added;
  } newer = {{.size = sizeof newer}, 0};
  OK(sum_in(&newer.known));
  newer.added = 1;
  FAILS(VALUE, "this version lacks", sum_in(&newer.known));
  FAILS(VALUE, "size of context", sum_in(&(gnnkern_context){0}));
  FAILS(VALUE, "device_type", sum_in(CONTEXT(.device_type = 2)));
  FAILS(VALUE, "device_index", sum_in(CONTEXT(.device_index = -1)));
  FAILS(VALUE, "threads", sum_in(CONTEXT(.threads = -1)));
  FAILS(VALUE, "threads", sum_in(CONTEXT(.threads = 1 << 20)));
  EXPECT(sum_in(CONTEXT(.device_type = GNNKERN_CUDA)) != GNNKERN_OK); /* the graph is not there */
}

static void test_graphs(void) {
  const gnnkern_matrix *from = IDS(source, E), *to = IDS(destination, E);
  made = graph;
  FAILS(INDEX, "edge 4: 4 -> 3", gnnkern_graph_from_edges(NULL, from, to, 4, N, &made));
  EXPECT(made == NULL);
  FAILS(INDEX, "0 -> -1", gnnkern_graph_from_edges(NULL, LIST(0), LIST(-1), N, N, &made));
  FAILS(VALUE, "num_src", gnnkern_graph_from_edges(NULL, from, to, -1, N, &made));
  FAILS(VALUE, "num_dst", gnnkern_graph_from_edges(NULL, from, to, N, INT64_MAX, &made));
  FAILS(VALUE, "destination", gnnkern_graph_from_edges(NULL, from, LIST(0), N, N, &made));
  FAILS(VALUE, "NULL", gnnkern_graph_from_edges(NULL, from, to, N, N, NULL));
  FAILS(TYPE, "int32 or int64", gnnkern_graph_from_edges(NULL, REAL(x, E, 1), to, N, N, &made));

  FAILS(VALUE, "empty", gnnkern_graph_from_csr(NULL, IDS(NULL, 0), LIST(0), N, &made));
  FAILS(VALUE, "start at 0", gnnkern_graph_from_csr(NULL, LIST(1, 1), LIST(0), N, &made));
  FAILS(VALUE, "end at 1", gnnkern_graph_from_csr(NULL, LIST(0, 2), LIST(0), N, &made));
  FAILS(VALUE, "decrease", gnnkern_graph_from_csr(NULL, LIST(0, 9, 1), LIST(0), N, &made));
  FAILS(INDEX, "got -1", gnnkern_graph_from_csr(NULL, LIST(0, 1), LIST(-1), N, &made));
  FAILS(INDEX, "got 4294967296",
        gnnkern_graph_from_csr(NULL, LIST(0, 1), LIST(4294967296), N, &made));
  FAILS(VALUE, "end of ptr", gnnkern_graph_from_segments(NULL, LIST(0, INT64_MAX), &made));
  FAILS(VALUE, "graph", gnnkern_graph_size(NULL, NULL, NULL, NULL));
  gnnkern_graph_free(NULL, NULL);

  OK(gnnkern_graph_from_segments(NULL, LIST(0, 2), &made));
  FAILS(VALUE, "got segments",
        gnnkern_gather(NULL, made, GNNKERN_SRC, REAL(x, 0, F), REAL(out, 2, F)));
  FAILS(VALUE, "got segments",
        gnnkern_gather_backward(NULL, made, GNNKERN_SRC, REAL(x, 2, F), REAL(out, 0, F)));
  gnnkern_graph_free(made, NULL);
}

static void test_ops(void) {
  const gnnkern_matrix *from = REAL(x, N, F), *to = REAL(out, N, F);
  FAILS(VALUE, "graph", gnnkern_spmm(NULL, NULL, GNNKERN_SUM, from, NULL, to, NULL));
  FAILS(VALUE, "reduce", gnnkern_spmm(NULL, graph, 4, from, NULL, to, NULL));
  FAILS(VALUE, "reduce", gnnkern_edge_reduce(NULL, graph, -1, from, to, NULL));
  FAILS(VALUE, "end", gnnkern_gather(NULL, graph, 2, from, REAL(out, E, F)));
  FAILS(VALUE, "4 heads", gnnkern_spmm(NULL, graph, GNNKERN_SUM, from, REAL(y, E, 4), to, NULL));
  FAILS(VALUE, "winner",
        gnnkern_spmm_backward(NULL, graph, GNNKERN_MAX, NULL, NULL, NULL, from, to, NULL));
  FAILS(VALUE, "grad_x of 5 x 6",
        gnnkern_spmm_backward(NULL, graph, GNNKERN_SUM, NULL, NULL, NULL, from, REAL(out, E, F),
                              NULL));

  const gnnkern_attention_args good = {.size = sizeof good,
                                       .score = GNNKERN_DOT,
                                       .heads = H,
                                       .query = *from,
                                       .key = *from,
                                       .value = *from,
                                       .out = *to};
  gnnkern_attention_args args;
  OK(gnnkern_attention(NULL, graph, &good));
#define WITH(change) (args = good, args.change, gnnkern_attention(NULL, graph, &args))
  FAILS(VALUE, "args", gnnkern_attention(NULL, graph, NULL));
  FAILS(VALUE, "size of args", WITH(size = 8));
  FAILS(VALUE, "score", WITH(score = 3));
  FAILS(VALUE, "heads", WITH(heads = 0));
  FAILS(VALUE, "heads", WITH(heads = INT64_MAX));
  FAILS(VALUE, "parameter", WITH(parameter = INFINITY));
  FAILS(VALUE, "dropout", WITH(dropout = 1.5));
  FAILS(VALUE, "dropout", WITH(dropout = NAN));
  FAILS(VALUE, "no value", WITH(score = GNNKERN_GATV2));
  FAILS(VALUE, "no att", WITH(att = *REAL(z, H, K)));
  FAILS(VALUE, "normalisers", gnnkern_attention_backward(NULL, graph, &good));
}

static void test_extraction(void) {
  gnnkern_matrix vector;
  FAILS(VALUE, "graph", gnnkern_extract_khop(NULL, NULL, LIST(0), 1, NULL, 0, &made));
  FAILS(INDEX, "roots", gnnkern_extract_khop(NULL, graph, LIST(N), 1, NULL, 0, &made));
  FAILS(VALUE, "roots",
        gnnkern_extract_khop(NULL, graph, MATRIX(INT64, source, 1, 3), 1, NULL, 0, &made));
  FAILS(VALUE, "hops", gnnkern_extract_khop(NULL, graph, LIST(0), -1, source, 0, &made));
  FAILS(VALUE, "fanout", gnnkern_extract_khop(NULL, graph, LIST(0), 1, (int64_t[]){-1}, 0, &made));
  FAILS(VALUE, "alpha", gnnkern_extract_ppr(NULL, graph, LIST(0), 3, NAN, 1e-4, 0, NULL, &made));
  FAILS(VALUE, "k from", gnnkern_extract_katz(NULL, graph, LIST(0), 0, 0.1, 2, &made));
  FAILS(VALUE, "decay", gnnkern_extract_simrank(NULL, graph, LIST(0), 3, 1, 9, 0, &made));
  FAILS(VALUE, "end at 2", gnnkern_extract_induced(NULL, graph, LIST(0, 1), LIST(0, 3), 1, &made));
  FAILS(VALUE, "distinct", gnnkern_extract_induced(NULL, graph, LIST(1, 1), LIST(0, 2), 1, &made));
  FAILS(VALUE, "num_roots", gnnkern_extract_induced(NULL, graph, LIST(0), LIST(0, 1), 3, &made));
  FAILS(VALUE, "expected a batch", gnnkern_batch_vector(graph, GNNKERN_BATCH_PTR, &vector));
  OK(gnnkern_extract_khop(NULL, graph, IDS(NULL, 0), 1, NULL, 0, &made));
  FAILS(VALUE, "which", gnnkern_batch_vector(made, 7, &vector));
  FAILS(VALUE, "vector", gnnkern_batch_vector(made, GNNKERN_BATCH_PTR, NULL));
  gnnkern_graph_free(made, NULL);
}

int main(void) {
  EXPECT(!strcmp(gnnkern_last_error(), ""));
  graph = small_graph(NULL);
  test_matrices();
  test_contexts();
  test_graphs();
  test_ops();
  test_extraction();
  gnnkern_graph_free(graph, NULL);
  return 0;
}
