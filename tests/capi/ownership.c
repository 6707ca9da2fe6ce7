/* A caller's allocator gets back all that it gave, and threads can share a graph. */
#include <pthread.h>

#include "support.h"

typedef struct {
  int given, returned, limit;
} Budget;

static void* allocate(void* allocator, int64_t bytes, void* stream) {
  Budget* budget = allocator;
  EXPECT(bytes > 0 && !stream);
  if (budget->given == budget->limit) return NULL;
  ++budget->given;
  return malloc(bytes);
}

static void release(void* allocator, void* memory, void* stream) {
  EXPECT(memory && !stream);
  ++((Budget*)allocator)->returned;
  free(memory);
}

static gnnkern_context context_of(Budget* budget) {
  return (gnnkern_context){.size = sizeof(gnnkern_context),
                           .allocate = allocate,
                           .release = release,
                           .allocator = budget};
}

/* Each allocation in turn is refused. */
static void test_running_out(void) {
  gnnkern_status status = GNNKERN_ERROR_MEMORY;
  int limit = 0;
  for (; status == GNNKERN_ERROR_MEMORY; ++limit) {
    Budget budget = {0, 0, limit};
    const gnnkern_context context = context_of(&budget);
    gnnkern_graph *graph, *batch = NULL;
    status = gnnkern_graph_from_edges(&context, IDS(source, E), IDS(destination, E), N, N, &graph);
    if (!status) status = gnnkern_extract_khop(&context, graph, IDS(source, 2), 2, NULL, 0, &batch);
    gnnkern_graph_free(graph, NULL);
    gnnkern_graph_free(batch, NULL);
    EXPECT(budget.returned == budget.given);
  }
  EXPECT(status == GNNKERN_OK && limit > 10);
}

static void* count_out_degrees(void* graph) {
  double ones[N] = {1, 1, 1, 1, 1}, degrees[N];
  OK(gnnkern_spmm_backward(NULL, graph, GNNKERN_SUM, NULL, NULL, NULL, REAL(ones, N, 1),
                           REAL(degrees, N, 1), NULL));
  EXPECT(!memcmp(degrees, (double[]){2, 1, 3, 2, 1}, sizeof degrees));
  EXPECT(!strcmp(gnnkern_last_error(), ""));
  FAILS(VALUE, "gnnkern_gather", gnnkern_gather(NULL, graph, 9, NULL, NULL));
  return NULL;
}

static int allocations_with(int count) {
  Budget budget = {0, 0, -1};
  const gnnkern_context context = context_of(&budget);
  gnnkern_graph* graph = small_graph(&context);
  const int before = budget.given;
  pthread_t threads[8];
  FAILS(VALUE, "gnnkern_graph_size", gnnkern_graph_size(NULL, NULL, NULL, NULL));
  for (int i = 0; i < count; ++i)
    EXPECT(!pthread_create(threads + i, NULL, count_out_degrees, graph));
  for (int i = 0; i < count; ++i) pthread_join(threads[i], NULL);
  EXPECT(strstr(gnnkern_last_error(), "gnnkern_graph_size") != NULL);
  gnnkern_graph_free(graph, NULL);
  EXPECT(budget.given > before && budget.returned == budget.given);
  return budget.given;
}

int main(void) {
  test_running_out();
  EXPECT(allocations_with(8) == allocations_with(1)); /* the transpose is built once */
  return 0;
}
