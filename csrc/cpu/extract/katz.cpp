#include <cfloat>

#include "core/error.h"
#include "core/interrupt.h"
#include "cpu/extract/batch.h"
#include "cpu/extract/extract.h"
#include "cpu/extract/sparse_vector.h"
#include "cpu/extract/top_k.h"
#include "cpu/rows.h"

namespace gk::cpu {
namespace {

// Sums the walks that end at the root, one length at a time. Nothing is pruned.
class KatzSelector {
 public:
  explicit KatzSelector(const KatzArgs& args)
      : args_(args),
        walks_(args.graph.rows),
        longer_(args.graph.rows),
        total_(args.graph.rows),
        top_(args.k - 1) {}

  void select(int64_t member, Selection& out) {
    const int32_t root = args_.roots.flat<int64_t>()[member];
    walks_.add(root, 1);
    for (int64_t length = 0; !walks_.empty(); ++length) {
      Interrupter::poll();
      walks_.drain([&](int32_t node, double weight) {
        if (length > 0) total_.add(node, weight);
        if (length < args_.hops) longer_.add(row_of(args_.graph, node), args_.beta * weight);
      });
      std::swap(walks_, longer_);
    }
    out.node.push_back(root);
    out.score.push_back(rounded(total_[root]));
    total_.drain([&](int32_t node, double index) {
      // A node that some walk reaches stays eligible, however small its index.
      if (node != root) top_.offer(node, std::max(rounded(index), FLT_MIN));
    });
    top_.finish(out);
  }

 private:
  float rounded(double index) const {
    if (index <= FLT_MAX) return index;
    fail(Error::kValue, "expected scores that fit float32, got ", index,
         " with beta = ", args_.beta, " and hops = ", args_.hops, ": lower one of them");
  }

  const KatzArgs& args_;
  SparseVector walks_, longer_;  // beta^length times the number of walks from each node
  SparseVector total_;
  TopK top_;
};

}  // namespace

void katz(const Context& context, const KatzArgs& args) {
  extract_around_roots<KatzSelector>(context, args);
}

}  // namespace gk::cpu
