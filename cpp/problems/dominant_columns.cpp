#include "problems/dominant_columns.hpp"

#include <algorithm>

namespace sgfast {
namespace {

constexpr double kGivenUp = 0.1;  // The header's e.

struct Dominance {
  Indices features;
  double of_others = 0;  // The header's W.
};

// A feature is dominant if it outweighs all but the largest few together.
Dominance find_dominant(const LinearForm& objective, const ColumnMoments& moments) {
  constexpr Index kMost = 200;
  constexpr double kTroublesome = 1e7;
  constexpr double kWorthwhile = 1e3;
  const Index features = objective.features();
  const Eigen::ArrayXd squares = moments.squares_about(moments.mean * objective.intercept());
  const Eigen::ArrayXd weights =
      (squares > 0).select(squares / objective.l2().head(features).array(), 0);
  const double largest = weights.maxCoeff();
  if (!(largest > kTroublesome)) return {};

  Eigen::ArrayXd ranked = weights;
  const Index others = features - std::min(kMost, features / 10);
  std::ranges::nth_element(ranked, ranked.begin() + others);
  const double least = ranked.head(others).sum();
  Dominance found;
  for (Index j = 0; j < features; ++j) {
    if (weights[j] > least) {
      found.features.push_back(j);
    } else {
      found.of_others += weights[j];
    }
  }
  return largest > kWorthwhile * found.of_others ? found : Dominance();
}

class DominantColumns final : public Preconditioner {
 public:
  DominantColumns(LinearForm& objective, const ColumnMoments& moments, double share,
                  const Dominance& dominance, PreconditionerPtr block)
      : others_(objective, moments, share),
        block_(std::move(block)),
        share_(share),
        floor_(kGivenUp / (kGivenUp + dominance.of_others * objective.outputs())) {
    others_.leave_out(dominance.features);
    cost += block_->cost;
  }

  void apply(const Vector& gradient, Vector& result) const override {
    Vector step;
    block_->apply(gradient, step);
    others_.apply(gradient, result);
    result += step / share_;
  }

  double decrement_limit(const Vector& gradient) const override {
    return others_.decrement_limit(gradient) / (1 - kGivenUp) +
           block_->decrement_limit(gradient) / floor_;
  }
  const Preconditioner& witness() const override { return *block_; }

 private:
  CentredDiagonal others_;
  PreconditionerPtr block_;
  double share_;
  double floor_;
};

}  // namespace

PreconditionerPtr diagonal_preconditioner(LinearForm& objective, const ColumnMoments& moments,
                                          double share, const FactorsAmong& factors_among) {
  const Dominance dominance = find_dominant(objective, moments);
  if (dominance.features.empty())
    return std::make_shared<CentredDiagonal>(objective, moments, share);
  return std::make_shared<DominantColumns>(objective, moments, share, dominance,
                                           joined(objective, factors_among(dominance.features)));
}

}  // namespace sgfast
