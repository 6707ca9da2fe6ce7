// A cycle of k nodes through v is a simple path of k - 1 nodes that avoids v and has both ends
// among v's neighbours. Up to k = 6 those are counted, not listed: count the walks, then take away
// the ones that repeat a node. Below, "paths" and "triangles" all avoid v, and a and b are
// neighbours.
#include <vector>

#include "core/error.h"
#include "core/interrupt.h"
#include "cpu/parallel.h"
#include "cpu/per_worker.h"
#include "cpu/rows.h"
#include "encodings/structure.h"

namespace gk::encodings {
namespace {

using cpu::row_of;
using Wide = __int128;

constexpr int kShortest = 3, kLongestCounted = 6;
constexpr int64_t kNodesPerTask = 32;

// Counts per node, and a list of those that are not zero.
class Tally {
 public:
  explicit Tally(int64_t nodes) : count_(nodes) {}

  int64_t operator[](int32_t node) const { return count_[node]; }
  const std::vector<int32_t>& nodes() const { return nodes_; }

  void add(int32_t node, uint32_t count) {
    if (count_[node] == 0 && count > 0) nodes_.push_back(node);
    count_[node] += count;
  }

  void clear() {
    for (const int32_t node : nodes_) count_[node] = 0;
    nodes_.clear();
  }

 private:
  std::vector<uint32_t> count_;  // at most one for each edge
  std::vector<int32_t> nodes_;
};

class Counter {
 public:
  explicit Counter(const CycleArgs& args)
      : graph_(args.graph),
        out_(args.out.as<int64_t>()),
        longest_(args.out.width + kShortest - 1),
        near_(graph_.rows),
        one_step_(graph_.rows),
        two_steps_(graph_.rows),
        on_path_(graph_.rows) {}

  // Also finds how many triangles of the whole graph lie on each of v's edges.
  void count_three_and_four(int32_t v, int32_t* edge_triangles) {
    look_around(v);
    for (int64_t slot = graph_.rowptr[v]; slot < graph_.rowptr[v + 1]; ++slot) {
      cycles(v, 3) += edge_triangles[slot] = one_step_[graph_.column[slot]];
    }
    cycles(v, 3) /= 2;
    if (longest_ < 4) return;
    for (const int32_t x : one_step_.nodes()) cycles(v, 4) += pairs(one_step_[x]);
  }

  // Needs the shorter counts of all nodes. Returns false on overflow.
  bool count_longer(int32_t v, const int32_t* edge_triangles) {
    look_around(v);
    two_steps_.clear();
    for (const int32_t x : one_step_.nodes()) {
      for (const int32_t y : row_of(graph_, x)) {
        if (y != v) two_steps_.add(y, one_step_[x] - near_[y]);
      }
    }
    const Wide five = paths_of_four(v) / 2;
    const Wide six = longest_ >= 6 ? paths_of_five(v, edge_triangles) / 2 : 0;
    if (std::max(five, six) > INT64_MAX) return false;
    cycles(v, 5) = five;
    if (longest_ >= 6) cycles(v, 6) = six;
    if (longest_ > kLongestCounted) {
      list_paths(v, v, 1);
      for (int length = kLongestCounted + 1; length <= longest_; ++length) cycles(v, length) /= 2;
    }
    return true;
  }

 private:
  static int64_t pairs(int64_t count) { return count * (count - 1) / 2; }

  int64_t& cycles(int32_t node, int length) const { return out_[node][length - kShortest]; }
  int64_t triangles(int32_t a) const { return cycles(a, 3) - one_step_[a]; }

  void look_around(int32_t v) {
    near_.clear();
    one_step_.clear();
    for (const int32_t a : row_of(graph_, v)) {
      near_.add(a, 1);
      for (const int32_t x : row_of(graph_, a)) one_step_.add(x, x != v);
    }
  }

  // a-x-y-b, in both directions.
  Wide paths_of_four(int32_t v) const {
    Wide paths = 0;
    for (const int32_t y : one_step_.nodes()) paths += Wide(two_steps_[y]) * one_step_[y];
    for (const int32_t a : row_of(graph_, v)) {
      paths -= one_step_[a] * (graph_.degree(a) - 2);  // x = b
      paths -= 2 * triangles(a);                       // a = b
    }
    return paths;
  }

  // a-x-y-z-b, in both directions.
  Wide paths_of_five(int32_t v, const int32_t* edge_triangles) const {
    Wide paths = 0;
    for (const int32_t y : two_steps_.nodes()) paths += Wide(two_steps_[y]) * two_steps_[y];
    for (const int32_t x : one_step_.nodes()) {  // x = z
      const Wide near = one_step_[x], far = graph_.degree(x) - near_[x] - near;
      paths -= far * near * near + near * (near - 1) * (near - 1);
    }
    for (const int32_t a : row_of(graph_, v)) {
      paths -= 2 * Wide(cycles(a, 4) - two_steps_[a] - pairs(one_step_[a]));  // a = b
      int64_t on_near_edges = 0;  // triangles on the edges from a to other neighbours
      for (int64_t slot = graph_.rowptr[a]; slot < graph_.rowptr[a + 1]; ++slot) {
        on_near_edges += near_[graph_.column[slot]] * (edge_triangles[slot] - 1);
      }
      paths -= 2 * (2 * Wide(triangles(a)) * one_step_[a] - on_near_edges);  // a = z, or b = x
      paths += on_near_edges;                                                // both
    }
    return paths;
  }

  // Longer cycles are listed, in time that grows exponentially with their length.
  void list_paths(int32_t v, int32_t last, int nodes) {
    if (++visits_ % (1 << 20) == 0) Interrupter::poll();
    if (nodes > kLongestCounted) cycles(v, nodes) += near_[last];
    if (nodes == longest_) return;
    on_path_[last] = true;
    for (const int32_t next : row_of(graph_, last)) {
      if (!on_path_[next]) list_paths(v, next, nodes + 1);
    }
    on_path_[last] = false;
  }

  const Csr graph_;
  const Rows<int64_t> out_;
  const int longest_;
  Tally near_, one_step_, two_steps_;  // the paths of 0, 1 and 2 edges from v's neighbours
  std::vector<uint8_t> on_path_;
  uint64_t visits_ = 0;
};

}  // namespace

void cycle_counts(const char* op, const Context& context, const CycleArgs& args) {
  const int64_t nodes = args.graph.rows;
  const cpu::Buffer<int32_t> edge_triangles(args.graph.edges);
  cpu::PerWorker<Counter> counters(cpu::count_workers(context.threads, nodes));
  const auto for_each_node = [&](auto visit) {
    cpu::parallel_blocks(context.threads, nodes, kNodesPerTask,
                         [&](int64_t low, int64_t high, int id) {
                           for (int64_t node = low; node < high; ++node)
                             visit(counters.get(id, args), node);
                         });
  };
  for_each_node([&](Counter& counter, int32_t node) {
    counter.count_three_and_four(node, edge_triangles.data);
  });
  if (args.out.width + kShortest <= 5) return;
  for_each_node([&](Counter& counter, int32_t node) {
    if (counter.count_longer(node, edge_triangles.data)) return;
    fail(Error::kValue, op, ": expected counts that fit int64, got an overflow for node ", node);
  });
}

}  // namespace gk::encodings
