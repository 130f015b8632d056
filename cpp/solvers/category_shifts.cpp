#include "solvers/category_shifts.hpp"

#include <algorithm>

namespace sgfast {
namespace {

// The sum of l2 (value + t)^2 / 2 + l1 |value + t| over some coefficients, as a function of t.
class PenaltyLine {
 public:
  void add(double value, double l2, double l1) {
    slope_ += l2 * value;
    curvature_ += l2;
    if (l1 > 0) kinks_.push_back({-value, l1});
  }

  // Of equal minima, the one nearest to 0.
  double minimum() const {
    for (const double way : {1.0, -1.0}) {
      if (const double length = descend(way); length > 0) return way * length;
    }
    return 0;
  }

 private:
  struct Kink {
    double place;
    double weight;
  };

  double descend(double way) const {
    double slope = way * slope_;
    double noise = 0;
    std::vector<Kink> ahead;
    for (const auto [place, weight] : kinks_) {
      slope += way * place > 0 ? -weight : weight;
      noise += 1e-12 * weight;
      if (way * place > 0) ahead.push_back({way * place, weight});
    }
    if (slope >= -noise) return 0;
    std::ranges::sort(ahead, {}, &Kink::place);
    for (const auto [place, weight] : ahead) {
      if (slope + curvature_ * place > 0) break;
      slope += 2 * weight;
      if (slope + curvature_ * place >= -noise) return place;
    }
    return curvature_ > 0 ? -slope / curvature_ : 0;
  }

  double slope_ = 0;
  double curvature_ = 0;
  std::vector<Kink> kinks_;
};

}  // namespace

void shift_categories(const LinearForm& objective, std::span<const Indices> categories,
                      Point& point) {
  if (categories.empty()) return;
  const Indices partner = objective.intercept()
                              ? Indices{objective.features()}
                              : std::ranges::min(categories, {}, std::ranges::size);
  const Vector before = point.x;
  auto table = as_table(point.x, objective.outputs());
  for (const Indices& levels : categories) {
    if (levels == partner) continue;
    for (auto weights : table.colwise()) {
      PenaltyLine line;
      for (const Index j : levels) line.add(weights[j], objective.l2()[j], objective.l1()[j]);
      for (const Index j : partner) line.add(-weights[j], objective.l2()[j], objective.l1()[j]);
      const double shift = line.minimum();
      for (const Index j : levels) weights[j] += shift;
      for (const Index j : partner) weights[j] -= shift;
    }
  }
  const Vector change = point.x - before;
  point.value += 0.5 * objective.l2_product(change, point.x + before);
  objective.add_l2_product(change, point.gradient);
}

}  // namespace sgfast
