// B for a table with one long category. No row stores two of its levels, so among them B is
// diagonal, and all the work is in the border that joins them to the few other columns: the core.
#include "problems/face_walk.hpp"
#include "problems/implicit_model.hpp"

namespace sgfast {
namespace {

// Among some coordinates, the levels are one run, and the core is those on both sides of it.
Index core_place(Index j, Range levels) { return j < levels.begin ? j : j - levels.size(); }

Range levels_among(const Indices& sorted, Range levels) {
  const auto place = [&](Index j) { return std::ranges::lower_bound(sorted, j) - sorted.begin(); };
  return {place(levels.begin), place(levels.end)};
}

// Factors a face's core, less what its levels explain.
class BorderedFactor {
 public:
  BorderedFactor(const Gram& sums, Range levels, const QuadraticModel::Face& face)
      : levels_(levels_among(face.coordinates, levels)),
        core_(features_outside(levels_, face.l2.size())) {
    Indices places;
    for (const Index n : core_) places.push_back(core_place(face.coordinates[n], levels));
    Matrix border(core_.size(), levels_.size());
    Vector diagonal = face.l2.segment(levels_.begin, levels_.size());
    parallel_ranges(levels_.size(), border.size(), [&](Range mine) {
      for (Index k = mine.begin; k < mine.end; ++k) {
        const Index level = face.coordinates[levels_.begin + k] - levels.begin;
        border.col(k) = sums.border.col(level)(IndexSpan(places));
        diagonal[k] += sums.diagonal[level];
      }
    });
    eliminated_ = {std::move(border), diagonal};
    Matrix rest = sums.core(places, places);
    rest.diagonal() += face.l2(core_);
    const Vector sizes = rest.diagonal();
    factor_ = cholesky(rest - eliminated_.explained(), sizes, 0);
  }

  Vector solve(const Vector& right_side) const {
    Vector reduced = right_side(core_);
    const Vector loads =
        eliminated_.reduce(right_side.segment(levels_.begin, levels_.size()), reduced);
    return with_levels(factor_.solve(reduced), loads);
  }

  void remove(Index n) {
    if (!levels_.contains(n)) return factor_.remove(core_place(n, levels_));
    factor_.add_outer(eliminated_.remove(n - levels_.begin));
  }

  Factor::Direction weakest() const {
    const auto [eigenvalue, core] = factor_.weakest();
    return {eigenvalue, with_levels(core, Vector::Zero(levels_.size()))};
  }

 private:
  Vector with_levels(const Vector& core, const Vector& loads) const {
    Vector result(core.size() + loads.size());
    result(core_) = core;
    result.segment(levels_.begin, loads.size()) = eliminated_.complete(core, loads);
    return result;
  }

  Range levels_;
  Indices core_;
  EliminatedLevels eliminated_;
  Factor factor_;
};

class BorderedModel final : public QuadraticModel {
 public:
  BorderedModel(LinearObjective& objective, const Vector& weights, const Indices& features,
                const Vector& shift)
      : objective_(objective),
        weights_(weights),
        levels_(levels_among(features, objective.eliminated_features())) {
    frame = {features, shift(features), {}};
    frame.shift.segment(levels_.begin, levels_.size()).setZero();
    sweep_share = 1e-8;
    is_cheap_to_read = true;
    Indices core = features;
    core.erase(core.begin() + levels_.begin, core.begin() + levels_.end);
    sums_ =
        gram(objective.design(), weights_, {core, shift(core), objective.eliminated_features()});
    ++objective.passes;
    mirror_lower(sums_.core);
    // Levels get a trace. Other columns only if they have nothing, or a huge entry would pin them.
    const Vector traces = trace_of(weights) * weights.size() *
                          objective.moments().squares_about(objective.moments().mean)(features);
    for (Index j = 0; j < std::ssize(features); ++j) {
      if (levels_.contains(j)) {
        const Index level = features[j] - objective.eliminated_features().begin;
        sums_.border.col(j - levels_.begin) = sums_.border.col(level);
        sums_.diagonal[j - levels_.begin] = sums_.diagonal[level] + traces[j];
      } else if (double& own = sums_.core.diagonal()[core_place(j, levels_)]; own == 0) {
        own = traces[j];
      }
    }
    if (objective.intercept()) sums_.core.diagonal().tail(1).array() += trace_of(weights);
    diagonal.resize(sums_.core.rows() + levels_.size());
    for (Index j = 0; j < diagonal.size(); ++j)
      diagonal[j] = levels_.contains(j) ? sums_.diagonal[j - levels_.begin]
                                        : sums_.core.diagonal()[core_place(j, levels_)];
  }

  void reset() override {
    core_step_.setZero(sums_.core.rows());
    core_product_.setZero(sums_.core.rows());
    level_step_.setZero(levels_.size());
    weakest_ = {kInfinity, {}};
  }

  double product(Index j) const override {
    if (!levels_.contains(j)) return core_product_[core_place(j, levels_)];
    const Index level = j - levels_.begin;
    return sums_.border.col(level).dot(core_step_) + diagonal[j] * level_step_[level];
  }

  void move(Index j, double amount) override {
    if (levels_.contains(j)) {
      level_step_[j - levels_.begin] += amount;
      core_product_ += amount * sums_.border.col(j - levels_.begin);
    } else {
      core_step_[core_place(j, levels_)] += amount;
      core_product_ += amount * sums_.core.col(core_place(j, levels_));
    }
  }

  double face_cost(const Face& /*face*/) const override { return 2 + sums_.core.rows() / 20.0; }

  Vector solve_face(const Face& face) override {
    BorderedFactor factor(sums_, levels_, face);
    Vector step = FaceWalk(face).finish(factor);
    const auto [eigenvalue, on_face] = factor.weakest();
    weakest_ = {eigenvalue, Vector::Zero(diagonal.size())};
    weakest_.vector(face.coordinates) = on_face;
    return step;
  }

  double face_floor() override { return floor_along(objective_, weights_, frame, weakest_); }

 private:
  LinearObjective& objective_;
  Vector weights_;
  Range levels_;
  Gram sums_;  // The chosen levels come first.
  Vector core_step_;
  Vector level_step_;
  Vector core_product_;
  Factor::Direction weakest_;  // Of the latest face.
};

}  // namespace

std::unique_ptr<QuadraticModel> bordered_model(LinearObjective& objective,
                                               const LinearCurvature& curvature,
                                               const Indices& features, double damping,
                                               const Vector& shift) {
  return std::make_unique<BorderedModel>(objective, curvature.row_weights(0, damping), features,
                                         shift);
}

}  // namespace sgfast
