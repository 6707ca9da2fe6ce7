/* Forward passes against plain loops, and backward passes against their finite differences. */
#include <math.h>

#include "support.h"

static gnnkern_graph* graph;
static int option; /* the reduction, end or score under test */

enum { MOST = E * F };
static double x[MOST], y[MOST], z[MOST], att[F], weight[E * H], grad_out[MOST], out[MOST];
static double grad_x[MOST], grad_y[MOST], grad_z[MOST], grad_att[F], grad_weight[E * H];
static int32_t winner[N * F];

/* Element `i` of an op's result. */
typedef double (*Oracle)(int i);

static double reduced(int i, double (*message)(int edge, int column)) {
  double result = 0;
  int count = 0;
  for (int e = 0; e < E; ++e) {
    if (destination[e] != i / F) continue;
    const double value = message(e, i % F);
    if (count++ == 0)
      result = value;
    else if (option == GNNKERN_MAX)
      result = fmax(result, value);
    else if (option == GNNKERN_MIN)
      result = fmin(result, value);
    else
      result += value;
  }
  return option == GNNKERN_MEAN && count ? result / count : result;
}

static double weighted(int e, int f) { return weight[e * H + f / K] * x[source[e] * F + f]; }
static double given(int e, int f) { return x[e * F + f]; }
static double spmm(int i) { return reduced(i, weighted); }
static double edge_reduce(int i) { return reduced(i, given); }

static double gather(int i) {
  return x[(option == GNNKERN_SRC ? source : destination)[i / F] * F + i % F];
}

static double sddmm(int i) {
  double sum = 0;
  for (int f = i % H * K; f < (i % H + 1) * K; ++f)
    sum += x[destination[i / H] * F + f] * y[source[i / H] * F + f];
  return sum;
}

static double normalised(int edge, int column, double (*score)(int edge, int column)) {
  double sum = 0;
  for (int e = 0; e < E; ++e)
    sum += destination[e] == destination[edge] ? exp(score(e, column)) : 0;
  return exp(score(edge, column)) / sum;
}

static double softmax(int i) { return normalised(i / F, i % F, given); }

static const double parameter = 0.3;
static double leaky(double value) { return value > 0 ? value : parameter * value; }

static double score(int e, int h) {
  const int64_t d = destination[e], s = source[e];
  double sum = weight[e * H + h];
  if (option == GNNKERN_GAT) return sum + leaky(x[d * H + h] + y[s * H + h]);
  if (option == GNNKERN_DOT) return sum + parameter * sddmm(e * H + h);
  for (int f = h * K; f < (h + 1) * K; ++f) sum += att[f] * leaky(x[d * F + f] + y[s * F + f]);
  return sum;
}

static double attention(int i) {
  const double* value = option == GNNKERN_GATV2 ? y : z;
  double sum = 0;
  for (int e = 0; e < E; ++e) {
    if (destination[e] == i / F)
      sum += normalised(e, i % F / K, score) * value[source[e] * F + i % F];
  }
  return sum;
}

static int out_matches(Oracle oracle, int outputs) {
  for (int i = 0; i < outputs; ++i) {
    if (!(fabs(out[i] - oracle(i)) < 1e-12)) return 0;
  }
  return 1;
}

static double loss(Oracle oracle, int outputs) {
  double sum = 0;
  for (int i = 0; i < outputs; ++i) sum += grad_out[i] * oracle(i);
  return sum;
}

static int is_gradient(Oracle oracle, int outputs, double* input, const double* grad, int inputs) {
  const double step = 1e-6;
  for (int i = 0; i < inputs; ++i) {
    const double kept = input[i];
    input[i] = kept + step;
    const double above = loss(oracle, outputs);
    input[i] = kept - step;
    const double below = loss(oracle, outputs);
    input[i] = kept;
    if (!(fabs((above - below) / (2 * step) - grad[i]) < 1e-7)) return 0;
  }
  return 1;
}

static void test_reductions(void) {
  const gnnkern_matrix* winners = MATRIX(INT32, winner, N, F);
  for (option = GNNKERN_SUM; option <= GNNKERN_MIN; ++option) {
    OK(gnnkern_spmm(NULL, graph, option, REAL(x, N, F), REAL(weight, E, H), REAL(out, N, F),
                    winners));
    EXPECT(out_matches(spmm, N * F));
    OK(gnnkern_spmm_backward(NULL, graph, option, REAL(x, N, F), REAL(weight, E, H), winners,
                             REAL(grad_out, N, F), REAL(grad_x, N, F), REAL(grad_weight, E, H)));
    EXPECT(is_gradient(spmm, N * F, x, grad_x, N * F));
    EXPECT(is_gradient(spmm, N * F, weight, grad_weight, E * H));

    OK(gnnkern_edge_reduce(NULL, graph, option, REAL(x, E, F), REAL(out, N, F), winners));
    EXPECT(out_matches(edge_reduce, N * F));
    OK(gnnkern_edge_reduce_backward(NULL, graph, option, winners, REAL(grad_out, N, F),
                                    REAL(grad_x, E, F)));
    EXPECT(is_gradient(edge_reduce, N * F, x, grad_x, E * F));
  }
}

static void test_edge_ops(void) {
  OK(gnnkern_sddmm(NULL, graph, REAL(x, N, F), REAL(y, N, F), REAL(out, E, H)));
  EXPECT(out_matches(sddmm, E * H));
  OK(gnnkern_sddmm_backward(NULL, graph, REAL(x, N, F), REAL(y, N, F), REAL(grad_out, E, H),
                            REAL(grad_x, N, F), REAL(grad_y, N, F)));
  EXPECT(is_gradient(sddmm, E * H, x, grad_x, N * F));
  EXPECT(is_gradient(sddmm, E * H, y, grad_y, N * F));

  for (option = GNNKERN_SRC; option <= GNNKERN_DST; ++option) {
    OK(gnnkern_gather(NULL, graph, option, REAL(x, N, F), REAL(out, E, F)));
    EXPECT(out_matches(gather, E * F));
    OK(gnnkern_gather_backward(NULL, graph, option, REAL(grad_out, E, F), REAL(grad_x, N, F)));
    EXPECT(is_gradient(gather, E * F, x, grad_x, N * F));
  }

  OK(gnnkern_edge_softmax(NULL, graph, REAL(x, E, F), REAL(out, E, F)));
  EXPECT(out_matches(softmax, E * F));
  OK(gnnkern_edge_softmax_backward(NULL, graph, REAL(out, E, F), REAL(grad_out, E, F),
                                   REAL(grad_x, E, F)));
  EXPECT(is_gradient(softmax, E * F, x, grad_x, E * F));
}

static void test_attention(void) {
  for (option = GNNKERN_GAT; option <= GNNKERN_DOT; ++option) {
    const int width = option == GNNKERN_GAT ? H : F;
    double normalisers[N * 2 * H];
    gnnkern_attention_args args = {
        .size = sizeof args, .score = option, .heads = H, .parameter = parameter};
    args.query = *REAL(x, N, width), args.grad_query = *REAL(grad_x, N, width);
    args.key = *REAL(y, N, width), args.grad_key = *REAL(grad_y, N, width);
    args.bias = *REAL(weight, E, H), args.grad_bias = *REAL(grad_weight, E, H);
    args.out = *REAL(out, N, F), args.grad_out = *REAL(grad_out, N, F);
    if (option == GNNKERN_GATV2) {
      args.att = *REAL(att, H, K), args.grad_att = *REAL(grad_att, H, K);
    } else {
      args.value = *REAL(z, N, F), args.grad_value = *REAL(grad_z, N, F);
    }
    OK(gnnkern_attention(NULL, graph, &args));
    EXPECT(out_matches(attention, N * F));

    args.normalisers = *REAL(normalisers, N, 2 * H);
    OK(gnnkern_attention(NULL, graph, &args));
    OK(gnnkern_attention_backward(NULL, graph, &args));
    EXPECT(is_gradient(attention, N * F, x, grad_x, N * width));
    EXPECT(is_gradient(attention, N * F, y, grad_y, N * width));
    EXPECT(is_gradient(attention, N * F, weight, grad_weight, E * H));
    EXPECT(option == GNNKERN_GATV2 ? is_gradient(attention, N * F, att, grad_att, F)
                                   : is_gradient(attention, N * F, z, grad_z, N * F));
  }
}

static void test_segments(void) {
  int32_t ptr[] = {0, 2, 2, 3};
  double values[] = {1, 2, 4}, means[3];
  gnnkern_graph* segments;
  OK(gnnkern_graph_from_segments(NULL, MATRIX(INT32, ptr, 4, 1), &segments));
  ptr[1] = 99; /* it was copied */
  OK(gnnkern_edge_reduce(NULL, segments, GNNKERN_MEAN, REAL(values, 3, 1), REAL(means, 3, 1),
                         NULL));
  EXPECT(means[0] == 1.5 && means[1] == 0 && means[2] == 4);
  gnnkern_graph_free(segments, NULL);
}

/* One hop from node 0 reaches 1 and 3, and among them lie the edges 1 -> 0, 3 -> 0 and 0 -> 1. */
static void test_batch_outlives_its_parent(void) {
  int64_t root = 0, nodes, edges;
  gnnkern_graph *parent = small_graph(NULL), *batch;
  gnnkern_matrix node_id, edge_id;
  OK(gnnkern_extract_khop(NULL, parent, IDS(&root, 1), 1, NULL, 0, &batch));
  gnnkern_graph_free(parent, NULL);
  OK(gnnkern_graph_size(batch, NULL, &nodes, &edges));
  OK(gnnkern_batch_vector(batch, GNNKERN_BATCH_NODE_ID, &node_id));
  OK(gnnkern_batch_vector(batch, GNNKERN_BATCH_EDGE_ID, &edge_id));
  EXPECT(nodes == 3 && !memcmp(node_id.data, (int64_t[]){0, 1, 3}, 3 * sizeof(int64_t)));
  EXPECT(edges == 3 && !memcmp(edge_id.data, (int64_t[]){0, 3, 8}, 3 * sizeof(int64_t)));
  double values[] = {1, 2, 4}, sums[3];
  OK(gnnkern_spmm(NULL, batch, GNNKERN_SUM, REAL(values, 3, 1), NULL, REAL(sums, 3, 1), NULL));
  EXPECT(sums[0] == 6 && sums[1] == 1 && sums[2] == 0);
  gnnkern_graph_free(batch, NULL);
}

static void test_no_edges(void) {
  gnnkern_graph* empty;
  double sums[2] = {7, 7}, grad[1] = {7};
  OK(gnnkern_graph_from_edges(NULL, IDS(NULL, 0), IDS(NULL, 0), 1, 2, &empty));
  OK(gnnkern_spmm(NULL, empty, GNNKERN_SUM, REAL(x, 1, 1), REAL(NULL, 0, 1), REAL(sums, 2, 1),
                  NULL));
  OK(gnnkern_gather_backward(NULL, empty, GNNKERN_SRC, REAL(NULL, 0, 1), REAL(grad, 1, 1)));
  EXPECT(sums[0] == 0 && sums[1] == 0 && grad[0] == 0);
  gnnkern_graph_free(empty, NULL);
}

static void randomise(double* values, int count) {
  for (int i = 0; i < count; ++i) values[i] = 2.0 * rand() / RAND_MAX - 1;
}

int main(void) {
  EXPECT(gnnkern_version() == GNNKERN_VERSION);
  randomise(x, MOST), randomise(y, MOST), randomise(z, MOST), randomise(grad_out, MOST);
  randomise(att, F), randomise(weight, E * H);
  graph = small_graph(NULL);
  test_reductions();
  test_edge_ops();
  test_attention();
  test_segments();
  test_no_edges();
  test_batch_outlives_its_parent();
  gnnkern_graph_free(graph, NULL);
  return 0;
}
