/* What the programs share: assertions, and a small graph. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <gnnkern.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void expect(int holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\nlatest error: %s\n", line, what, gnnkern_last_error());
  exit(1);
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) expect((call) == GNNKERN_OK, #call, __LINE__)
#define FAILS(kind, words, call) \
  expect((call) == GNNKERN_ERROR_##kind && strstr(gnnkern_last_error(), words), #call, __LINE__)

#define MATRIX(dtype, data, rows, width) \
  (&(gnnkern_matrix){data, rows, width, width, GNNKERN_##dtype})
#define REAL(data, rows, width) MATRIX(FLOAT64, data, rows, width)
#define IDS(data, count) MATRIX(INT64, data, count, 1)

/* Shuffled edges, with a duplicate, a loop, and none into node 4. */
enum { N = 5, E = 9, H = 2, K = 3, F = H * K };
static int64_t source[E] = {1, 2, 0, 3, 4, 2, 2, 3, 0};
static int64_t destination[E] = {0, 1, 2, 0, 3, 1, 2, 2, 1};

static inline gnnkern_graph* small_graph(const gnnkern_context* context) {
  gnnkern_graph* graph;
  OK(gnnkern_graph_from_edges(context, IDS(source, E), IDS(destination, E), N, N, &graph));
  return graph;
}

#endif
