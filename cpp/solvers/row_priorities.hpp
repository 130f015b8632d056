// Which rows a round of dual ascent visits, going by the gap that each held when it was last seen.
//
// Choosing by the present gaps alone would pick rows whose errors have the same sign. They would
// then make up for an error that all rows share, and hand it to those that were left out. So a row
// keeps some of its earlier priority, and every few passes a round takes all the rows.
#pragma once

#include "base/random.hpp"

namespace sgfast {

class RowPriorities {
 public:
  struct Round {
    Indices focus;  // The few rows that hold much of the gap, each perhaps many times.
    Indices sweep;  // All that hold some of it, once each.
  };

  RowPriorities(Index rows, std::uint64_t seed) : random_(seed), priorities_(Vector::Zero(rows)) {}

  // Each list is in random order.
  Round next_round(const Vector& gaps) {
    constexpr double kMemory = 0.1;
    constexpr double kNegligible = 0.05;  // Of the mean gap, as is the next.
    constexpr double kPerVisit = 10;
    constexpr double kMostVisits = 50;
    constexpr Index kGroup = 16;
    const double mean = gaps.mean();
    const bool is_known = mean > 0 && mean < kInfinity;
    // The first round meets most rows before the weights mean anything.
    const bool takes_all =
        ++rounds_ <= 2 || !is_known || visits_ > 3 * gaps.size() || mean < 0.03 * checked_mean_;
    if (takes_all) note_check(gaps);
    priorities_ = gaps.cwiseMax(kMemory * priorities_);

    const double least = takes_all ? -kInfinity : kNegligible * mean;
    Round round;
    for (Index first = 0; first < gaps.size(); first += kGroup) {
      const Index end = std::min(first + kGroup, gaps.size());
      if (end - first == kGroup && priorities_.segment<kGroup>(first).maxCoeff() <= least) continue;
      Index count = std::ssize(round.sweep);
      round.sweep.resize(count + kGroup);
      for (Index i = first; i < end; ++i) {
        round.sweep[count] = i;
        count += static_cast<Index>(!(priorities_[i] <= least));
        if (!is_known || !(gaps[i] > kPerVisit * mean)) continue;
        const double visits = std::min(gaps[i] / (kPerVisit * mean), kMostVisits);
        round.focus.insert(round.focus.end(), static_cast<std::size_t>(visits), i);
      }
      round.sweep.resize(count);
    }
    round.sweep = to_visit(std::move(round.sweep));
    round.focus = to_visit(std::move(round.focus));
    return round;
  }

  // Shuffles the rows, and counts them as visited.
  Indices to_visit(Indices rows) {
    random_.shuffle(rows);
    visits_ += std::ssize(rows);
    return rows;
  }

  // Call this when every row has been looked at.
  void note_check(const Vector& gaps) {
    visits_ = 0;
    checked_mean_ = gaps.mean();
  }

 private:
  Random random_;
  Vector priorities_;
  Index rounds_ = 0;
  Index visits_ = 0;  // Since the last check.
  double checked_mean_ = 0;
};

}  // namespace sgfast
