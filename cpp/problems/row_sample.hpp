#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/random.hpp"

namespace sgfast {

// A sum over all rows is estimated, without bias, by the sum over `rows` times `boosts`.
struct RowSample {
  Indices rows;
  Vector boosts;

  Vector reweigh(const Vector& weights) const { return weights(rows).cwiseProduct(boosts); }
};

// Those for which takes(i) is true, unless they are none, or more than `most`.
template <class Takes>
std::optional<RowSample> rows_if(Index rows, double most, Takes takes) {
  Index count = 0;
  for (Index i = 0; i < rows; ++i) count += static_cast<Index>(takes(i));
  if (count == 0 || count > most) return {};
  Indices taken(count);
  for (Index i = 0, n = 0; n < count; ++i) {
    taken[n] = i;
    n += static_cast<Index>(takes(i));
  }
  return RowSample{std::move(taken), Vector::Ones(count)};
}

// About `count` rows, each with a chance in proportion to its score. A row whose chance reaches 1
// is simply taken; the others are laid end to end, and one is drawn from each unit of their length.
inline RowSample draw_rows(const Vector& scores, double count, Random& random) {
  const double total = scores.sum();
  const bool is_usable = total > 0 && std::isfinite(count / total);
  const double rate = is_usable ? count / total : 0;
  const double even_chance = is_usable ? 0 : count / scores.size();
  Indices rows;
  std::vector<double> boosts;
  double length = 0;
  double stratum = 0;
  double mark = random.uniform();
  for (Index i = 0; i < scores.size(); ++i) {
    const double chance = rate * scores[i] + even_chance;
    if (chance >= 1) {
      rows.push_back(i);
      boosts.push_back(1);
      continue;
    }
    for (length += chance; length > mark; mark = ++stratum + random.uniform()) {
      rows.push_back(i);
      boosts.push_back(1 / chance);
    }
  }
  if (rows.empty()) return {{0}, Vector::Zero(1)};
  return {std::move(rows), Vector::Map(boosts.data(), std::ssize(boosts))};
}

}  // namespace sgfast
