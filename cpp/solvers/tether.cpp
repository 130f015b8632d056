#include "solvers/tether.hpp"

namespace sgfast {
namespace {

constexpr double kWorthwhile = 0.75;  // Of the leverage. A change costs a pass.

}  // namespace

Tether::Tether(LinearObjective& objective)
    : objective_(objective),
      shift_(full_feature_shift(objective)),
      l2_(objective.l2().data(), objective.features()) {}

RowMetric Tether::metric() const {
  Vector scale = objective_.l2().cwiseInverse();
  if (objective_.intercept()) scale[l2_.size()] = 0;
  scale(tied_) = stiffness_(tied_).inverse();
  return {std::move(scale), shift_};
}

void Tether::follow(Vector& x) {
  const auto weights = as_table(x, objective_.outputs());
  for (Index n = 0; n < centres_.rows(); ++n) {
    const Index j = tied_[n];
    for (Index k = 0; k < centres_.cols(); ++k) {
      const double lag = weights(j, k) - std::exchange(centres_(n, k), weights(j, k));
      move(j, k, (1 - l2_[j] / stiffness_[j]) * lag, x);
    }
  }
}

// Once the other weights have adapted, a row's curvature is about 1 / (1 / its own + leverage).
// Each feature is tied by a small share of what it gets from such rows.
bool Tether::attach(Vector& x) {
  constexpr double kShare = 0.15;
  constexpr double kSoftness = 25;   // Of a row: well-fitted ones have little curvature.
  constexpr Index kFewestRows = 64;  // Fewer would each pull a centre far.
  if (objective_.samples() < kFewestRows) return false;
  sizes_ = objective_.moments().squares_about(shift_);
  double reached = 0;
  Eigen::ArrayXd stiffness;
  for (int k = 0; k < 5; ++k) {
    stiffness = kShare / (kSoftness + reached) * sizes_;
    reached = leverage(stiffness);
  }
  const bool pays = reached < kWorthwhile * leverage(l2_);
  retie(pays ? stiffness : stiffness.min(l2_).eval(), x);
  return pays;
}

bool Tether::balance(double rows_gap, double effort, Vector& x) {
  if (sizes_.size() == 0) return false;
  const Eigen::ArrayXd strained = strains(x);
  const Eigen::ArrayXd parts = gaps(strained);
  const double gap = parts.sum();
  const double strain = strained.sum();
  // Centres that outrun the duals can swing ever wider. Without ties, every step ascends.
  const bool is_swinging = gap + rows_gap > 30 * least_gap_;
  least_gap_ = is_swinging ? gap + rows_gap : std::min(least_gap_, gap + rows_gap);
  if (is_swinging && !tied_.empty()) {
    may_tighten_ = false;
    retie(stiffness_ / 4, x);
    return true;
  }
  if (may_tighten_ && gap < 0.03 * rows_gap && strain < 0.2 * effort) return tighten(x);
  if (!(gap > 20 * rows_gap || strain > 5 * effort)) return false;

  Eigen::ArrayXd stiffness = stiffness_;
  const double easing = std::clamp(std::pow(gap / rows_gap, 0.4), 2.0, 10.0);
  for (Index n = 0; n < parts.size(); ++n) {
    if (parts[n] > 0.3 * gap / parts.size()) stiffness[tied_[n]] /= easing;
  }
  retie(std::move(stiffness), x);
  return true;
}

bool Tether::tighten(Vector& x) {
  constexpr double kLargestShare = 0.5;
  const double present = leverage(stiffness_);
  Eigen::ArrayXd stiffness = stiffness_;
  double reached = present;
  for (int k = 0; k < 5 && reached > std::max(0.6 * present, 1.0); ++k) {
    stiffness = (2 * stiffness).min(kLargestShare / reached * sizes_);
    reached = leverage(stiffness);
  }
  const bool pays = reached < kWorthwhile * present;
  if (pays) retie(std::move(stiffness), x);
  return pays;
}

Eigen::ArrayXd Tether::strains(const Vector& x) const {
  const auto weights = as_table(x, objective_.outputs());
  Eigen::ArrayXd result(tied_.size());
  for (Index n = 0; n < result.size(); ++n) {
    const Index j = tied_[n];
    result[n] = (stiffness_[j] - l2_[j]) * (weights.row(j) - centres_.row(n)).squaredNorm();
  }
  return result;
}

Eigen::ArrayXd Tether::gaps(const Eigen::ArrayXd& strained) const {
  return strained * (stiffness_(tied_) / l2_(tied_) - 1) / 2;
}

double Tether::leverage(const Eigen::ArrayXd& stiffness) const {
  return (sizes_ / stiffness.max(l2_)).sum() / objective_.samples();
}

void Tether::retie(Eigen::ArrayXd stiffness, Vector& x) {
  const auto weights = as_table(x, objective_.outputs());
  Indices tied;
  for (Index j = 0; j < l2_.size(); ++j) {
    if (stiffness[j] > l2_[j]) tied.push_back(j);
  }
  RowMatrix centres = weights(IndexSpan(tied), Eigen::all);
  for (Index n = 0; n < centres_.rows(); ++n) {
    const Index j = tied_[n];
    const double stretch = stiffness_[j] / std::max(stiffness[j], l2_[j]) - 1;
    for (Index k = 0; k < centres_.cols(); ++k)
      move(j, k, stretch * (weights(j, k) - centres_(n, k)), x);
    if (stiffness[j] > l2_[j])
      centres.row(std::ranges::lower_bound(tied, j) - tied.begin()) = centres_.row(n);
  }
  stiffness_ = std::move(stiffness);
  tied_ = std::move(tied);
  centres_ = std::move(centres);
}

// The intercept takes up a shifted feature's mean.
void Tether::move(Index feature, Index output, double amount, Vector& x) const {
  auto weights = as_table(x, objective_.outputs());
  weights(feature, output) += amount;
  if (objective_.intercept()) weights(l2_.size(), output) -= shift_[feature] * amount;
}

}  // namespace sgfast
