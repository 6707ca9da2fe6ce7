#include "cpu/blocking.h"

#include <unistd.h>

#include <algorithm>

#include "cpu/memory.h"
#include "cpu/rows.h"

namespace gk::cpu {
namespace {

// A row's visit to a block costs about as much as this many edges: a mispredicted branch, and the
// misses on its indices and its sum. With twice as many edges to a visit, blocks pay.
constexpr int64_t kEdgesPerVisit = 5;

// Each panel packs every source, so it should then use each of them this often.
constexpr int64_t kMinReuse = 8;
constexpr int64_t kRowsPerPanel = 8192;

// Half of the L2 cache, which some systems do not report.
int64_t block_bytes() {
  static const int64_t cache = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return std::clamp<int64_t>(cache, 512 << 10, 2 << 20) / 2;
}

// Judged by the starts of a few rows, drawn in proportion to their edges.
bool rows_are_mostly_in_order(const Csr& csr) {
  constexpr int kSamples = 16;
  int64_t seen = 0, in_order = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const int64_t slot = csr.edges * sample / kSamples;
    const auto row =
        row_of(csr, std::upper_bound(csr.rowptr, csr.rowptr + csr.rows, slot) - csr.rowptr - 1);
    const auto start = row.first(std::min<size_t>(row.size(), kChunkEdges));
    seen += start.size();
    in_order += std::ranges::is_sorted_until(start) - start.begin();
  }
  return 10 * in_order >= 9 * seen;
}

}  // namespace

Blocking::Blocking(const Csr& csr, int64_t row_bytes)
    : csr_(csr),
      sources_per_block_(block_bytes() /
                         std::clamp<int64_t>(round_up(row_bytes, kCacheLine), 1, kSlabBytes)),
      blocks_(ceil_div(csr.columns, sources_per_block_)),
      pays_(blocks_ > 1 && csr.edges / blocks_ >= 2 * kEdgesPerVisit * csr.rows &&
            csr.edges >= 4 * kMinReuse * csr.columns && rows_are_mostly_in_order(csr)) {}

void Blocking::for_each_panel(const Context& context, Callback<int64_t, int64_t> body) const {
  const int workers = count_workers(context.threads, csr_.rows);
  const int64_t panels = std::min(round_up(ceil_div(csr_.rows, kRowsPerPanel), workers),
                                  csr_.edges / (kMinReuse * csr_.columns));
  const auto work_before = [&](const int64_t& offset) {
    return offset + (&offset - csr_.rowptr) * blocks_ * kEdgesPerVisit;
  };
  const int64_t* const last = csr_.rowptr + csr_.rows;
  const auto first_row = [&](int64_t panel) {
    const int64_t work = ceil_div(work_before(*last), panels) * panel;
    return std::ranges::lower_bound(csr_.rowptr, last, work, {}, work_before) - csr_.rowptr;
  };
  parallel_for(context.threads, panels,
               [&](int64_t panel, int) { body(first_row(panel), first_row(panel + 1)); });
}

}  // namespace gk::cpu
