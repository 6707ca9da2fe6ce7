#include "cpu/extract/induce.h"

namespace gk::cpu {
namespace {

// A non-member passes the filter about once in this many times.
constexpr int64_t kFilterBytesPerNode = 64;

// Looking for one member in a sorted row costs about as much as scanning this many edges.
constexpr int64_t kSearchCost = 16;

}  // namespace

void Part::clear() {
  member_end.clear(), node.clear(), hop.clear(), score.clear();
  row_end.clear(), column.clear(), edge_id.clear();
}

// Both ways append the row's candidate slots to the `found` in slot_, and return the new count.
int64_t Inducer::scan_row(int32_t node, int64_t found) {
  const int64_t begin = graph_.rowptr[node], end = graph_.rowptr[node + 1];
  uint32_t* const slots = room_for(slot_, found + end - begin);
  const int32_t* const column = graph_.column;
  const uint8_t* const filter = filter_.data();
  const uint32_t mask = filter_.size() - 1;
#pragma GCC unroll 4
  for (int64_t slot = begin; slot < end; ++slot) {
    slots[found] = slot;
    found += filter[column[slot] & mask];
  }
  return found;
}

int64_t Inducer::search_row(int32_t node, int64_t found) {
  if (sorted_.empty()) {
    sorted_.assign(members_.nodes().begin(), members_.nodes().end());
    std::ranges::sort(sorted_);
  }
  const int32_t* const column = graph_.column;
  const int64_t count = sorted_.size(), end = graph_.rowptr[node + 1];
  cursor_.assign(count, graph_.rowptr[node]);
  // All binary searches take each step together, so that their loads overlap.
  for (int64_t length = graph_.degree(node), half; (half = length / 2) > 0; length -= half) {
    for (int64_t i = 0; i < count; ++i) {
      cursor_[i] += half & -int64_t(column[cursor_[i] + half - 1] < sorted_[i]);
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t slot = cursor_[i]; slot < end && column[slot] == sorted_[i]; ++slot, ++found) {
      room_for(slot_, found + 1)[found] = slot;
    }
  }
  return found;
}

void Inducer::find_edges(std::span<const int32_t> nodes, int roots) {
  const int64_t count = nodes.size();
  members_.clear();
  members_.insert(nodes, [](uint32_t) {});
  sorted_.clear();
  const size_t bytes = std::bit_ceil(size_t(std::min(kFilterBytesPerNode * count, graph_.rows)));
  if (filter_.size() < bytes) filter_.resize(bytes);
  for (const int32_t node : nodes) {
    filter_[node & (filter_.size() - 1)] = 1;
    __builtin_prefetch(graph_.column + graph_.rowptr[node]);
  }

  rowptr_.resize(count + 1);
  int64_t found = 0;
  for (int64_t row = 0; row < count; ++row) {
    const bool is_hub = graph_.degree(nodes[row]) > kSearchCost * count;
    rowptr_[row + 1] = found = is_hub ? search_row(nodes[row], found) : scan_row(nodes[row], found);
  }
  for (const int32_t node : nodes) filter_[node & (filter_.size() - 1)] = 0;

  // Number the sources, and take out what passed the filter by chance, and a pair's own edges.
  int32_t* const column = room_for(column_, found);
  for (int64_t row = 0, candidate = 0, kept = 0; row < count; rowptr_[++row] = kept) {
    const int64_t other_end = roots == 2 && row < 2 ? 1 - row : -1;
    for (const int64_t end = rowptr_[row + 1]; candidate < end; ++candidate) {
      const int64_t slot = slot_[candidate], source = members_.find(graph_.column[slot]);
      if (graph_.edge_id) __builtin_prefetch(graph_.edge_id + slot, 0, 2);
      slot_[kept] = slot;
      column[kept] = source;
      kept += (source >= 0) & (source != other_end);
    }
  }
}

void Inducer::measure_hops(int roots) {
  const int64_t count = members_.size();
  hop_.assign(count, kUnreachable);
  int32_t* const queue = room_for(queue_, count + 1);
  for (int root = 0; root < roots; ++root) queue[root] = root, hop_[root] = 0;
  for (int64_t next = 0, reached = roots; next < reached && reached < count; ++next) {
    const int32_t row = queue[next];
    const uint32_t hop = hop_[row] + 1;
    for (int64_t edge = rowptr_[row]; edge < rowptr_[row + 1]; ++edge) {
      const int32_t source = column_[edge];
      const uint32_t known = hop_[source];  // unsigned, so that unreachable is farthest
      hop_[source] = std::min(known, hop);
      queue[reached] = source;
      reached += known > hop;
    }
  }
}

void Inducer::append(const Selection& selection, Unreachable unreachable, Part& part) {
  find_edges(selection.node, selection.roots);
  measure_hops(selection.roots);

  const int64_t count = selection.node.size();
  const auto stays = [&](int64_t row) {
    return unreachable == Unreachable::kKeep || hop_[row] != kUnreachable;
  };
  int32_t* const position = room_for(position_, count);
  int64_t edges = part.column.size(), out = edges;
  for (int64_t row = 0; row < count; ++row) {
    if (!stays(row)) continue;
    position[row] = part.node.size();
    part.node.push_back(selection.node[row]);
    part.score.push_back(selection.score[row]);
    part.hop.push_back(hop_[row]);
    part.row_end.push_back(edges += rowptr_[row + 1] - rowptr_[row]);
  }
  part.member_end.push_back(part.node.size());

  // Whatever has an edge into a node that reaches the root reaches it too, so rows stay whole.
  part.column.resize(edges);
  part.edge_id.resize(edges);
  for (int64_t row = 0; row < count; ++row) {
    if (!stays(row)) continue;
    for (int64_t edge = rowptr_[row], end = rowptr_[row + 1]; edge < end; ++edge, ++out) {
      part.column[out] = position[column_[edge]];
      part.edge_id[out] = graph_.edge(slot_[edge]);
    }
  }
}

}  // namespace gk::cpu
