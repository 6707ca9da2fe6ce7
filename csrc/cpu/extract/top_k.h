// Selects the best of a stream of scored nodes.
#pragma once

#include "core/extract_rules.h"
#include "cpu/extract/induce.h"

namespace gk::cpu {

// Collects twice as many nodes as it needs, then keeps the better half. That raises a bar which
// turns most later nodes away with one comparison.
class TopK {
 public:
  explicit TopK(int64_t k) : k_(k) {}

  // A score of zero is never selected.
  void offer(int32_t node, float score) {
    const Rank rank = Rank::of(node, score);
    if (rank.bits <= bar_.bits) return;
    best_.push_back(rank);
    if (std::ssize(best_) > 2 * k_) trim();
  }

  // Turns lower scores away until `finish`. No node's id is -1, so equal scores rank higher.
  void require(float least) {
    if (least > bar()) bar_ = Rank::of(-1, least);
  }

  // No lower score can be selected.
  float bar() const { return bar_.score(); }

  // Appends the best in order of id, and starts afresh.
  void finish(Selection& out) {
    if (std::ssize(best_) > k_) trim();
    std::ranges::sort(best_, {}, [](Rank rank) { return rank.node(); });
    for (const Rank rank : best_) {
      out.node.push_back(rank.node());
      out.score.push_back(rank.score());
    }
    best_.clear();
    bar_ = Rank::of(0, 0);
  }

 private:
  void trim() {
    std::ranges::nth_element(best_, best_.begin() + k_, std::greater(), &Rank::bits);
    bar_ = best_[k_];
    best_.resize(k_);
  }

  int64_t k_;
  Rank bar_ = Rank::of(0, 0);
  std::vector<Rank> best_;
};

}  // namespace gk::cpu
