#include "problems/linear_preconditioners.hpp"

#include "base/parallel.hpp"

namespace sgfast {
namespace {

// A slope that is all rounding error must not be magnified into a step. This share of a column's
// mean square is curvature enough.
constexpr double kRoundingGuard = 1e-16;

Vector inverse_or_zero(const Vector& v) { return (v.array() > 0).select(v.cwiseInverse(), 0); }

}  // namespace

Vector hessian_sizes(LinearForm& objective, const ColumnMoments& moments, const Indices& features,
                     const Vector& shift) {
  constexpr double kFaint = 1e-6;
  const bool intercept = objective.intercept();
  const double total = moments.total > 0 ? moments.total : kFaint;
  Vector sizes = Vector::Constant(std::ssize(features) + static_cast<Index>(intercept), total);
  for (Index place = 0; place < std::ssize(features); ++place) {
    const Index j = features[place];
    const double squares =
        moments.spread[j] + moments.total * square(moments.mean[j] - shift[place]);
    const double l2 = objective.l2()[j];
    if (squares > 0) {
      sizes[place] = squares + l2;
    } else if (l2 > 0) {
      sizes[place] = l2 + kRoundingGuard * total * square(shift[place]);
    } else {
      const ColumnMoments& all = objective.moments();
      sizes[place] = kFaint * total * (all.spread[j] + (intercept ? 0 : square(all.mean[j])));
    }
  }
  return sizes;
}

Indices features_outside(Range excluded, Index features) {
  Indices outside;
  outside.reserve(features - excluded.size());
  for (Index j = 0; j < features; ++j) {
    if (!excluded.contains(j)) outside.push_back(j);
  }
  return outside;
}

Indices all_coordinates(const LinearForm& objective, const Indices& features) {
  const Index places = std::ssize(features) + static_cast<Index>(objective.intercept());
  return features_outside({}, places * objective.outputs());
}

Vector to_frame(const Vector& gradient, const Frame& frame, bool intercept, Index outputs) {
  const Index chosen = std::ssize(frame.features);
  Vector result((chosen + static_cast<Index>(intercept)) * outputs);
  for (Index k = 0; k < outputs; ++k) {
    const double last = intercept ? gradient[gradient.size() - outputs + k] : 0;
    for (Index place = 0; place < chosen; ++place) {
      result[place * outputs + k] =
          gradient[frame.features[place] * outputs + k] - frame.shift[place] * last;
    }
    if (intercept) result[chosen * outputs + k] = last;
  }
  return result;
}

void from_frame(const Vector& step, const Frame& frame, bool intercept, Index outputs,
                Vector& result) {
  const Index chosen = std::ssize(frame.features);
  for (Index k = 0; k < outputs; ++k) {
    double shifted = 0;
    for (Index place = 0; place < chosen; ++place) {
      result[frame.features[place] * outputs + k] = step[place * outputs + k];
      shifted += frame.shift[place] * step[place * outputs + k];
    }
    if (intercept) result[result.size() - outputs + k] = step[chosen * outputs + k] - shifted;
  }
}

Vector shared_mobility(const LinearForm& objective, const ColumnMoments& moments) {
  const Index features = objective.features();
  const Vector noise = kRoundingGuard * moments.squares_about(Vector::Zero(features));
  Vector mobility = inverse_or_zero(objective.l2());
  mobility.head(features).array() *=
      (objective.l2().head(features).array() > noise.array()).cast<double>();
  return mobility;
}

CentredDiagonal::CentredDiagonal(LinearForm& objective, const ColumnMoments& moments, double share)
    : outputs_(objective.outputs()), is_ridge_(objective.is_ridge()) {
  // Where no penalty limits it, the Hessian is taken to be no further than this below its diagonal.
  constexpr double kAssumedFloor = 1e-6;
  if (objective.intercept()) mean_ = moments.mean;
  const Vector sizes =
      hessian_sizes(objective, moments, features_outside({}, objective.features()),
                    objective.intercept() ? mean_ : Vector::Zero(objective.features()));
  Vector floor = (objective.l2().array() > 0).select(objective.l2(), kAssumedFloor * sizes);
  if (objective.intercept())
    floor[objective.features()] = (outputs_ == 1 ? 0.25 : 0.01) * sizes[objective.features()];
  const Vector tempered = share * sizes + (1 - share) * objective.l2();
  inverse_ = inverse_or_zero(tempered);
  inverse_floor_ = inverse_or_zero(floor);
  if (objective.intercept()) return;

  // With no intercept to absorb them, the means m add total m m' to the diagonal.
  constexpr double kLeastSpread = 1e-8;
  const Vector means = std::sqrt(share * moments.total) * moments.mean;
  inverse_ = inverse_or_zero(tempered - (1 - kLeastSpread) * means.cwiseAbs2());
  correction_ = inverse_.cwiseProduct(means);
  correction_ /= std::sqrt(1 + (1 + kLeastSpread) * correction_.dot(means));
}

void CentredDiagonal::leave_out(const Indices& features) {
  for (Vector* const each : {&inverse_, &inverse_floor_, &correction_}) {
    if (each->size() == 0) continue;
    (*each)(features).setZero();
    if (mean_.size() > 0) each->tail(1).setZero();
  }
}

void CentredDiagonal::scale(const Vector& gradient, const Vector& factors, Vector& result) const {
  const Index features = mean_.size();
  result.resize(gradient.size());
  const auto scale_table = [&](const auto& from, auto to) {
    if (features == 0) {
      to = factors.asDiagonal() * from;
      return;
    }
    to.topRows(features) = factors.head(features).asDiagonal() *
                           (from.topRows(features) - mean_.lazyProduct(from.row(features)));
    to.row(features).noalias() =
        factors[features] * from.row(features) - mean_.transpose() * to.topRows(features);
  };
  if (outputs_ == 1) {
    scale_table(gradient, Vector::Map(result.data(), result.size()));
  } else {
    scale_table(as_table(gradient, outputs_), as_table(result, outputs_));
  }
}

void CentredDiagonal::apply(const Vector& gradient, Vector& result) const {
  scale(gradient, inverse_, result);
  if (correction_.size() == 0) return;
  if (outputs_ == 1) {
    result -= correction_.dot(gradient) * correction_;
  } else {
    const Eigen::RowVectorXd loads = correction_.transpose() * as_table(gradient, outputs_);
    as_table(result, outputs_) -= correction_.lazyProduct(loads);
  }
}

double CentredDiagonal::decrement_limit(const Vector& gradient) const {
  Vector scaled;
  scale(gradient, inverse_floor_, scaled);
  return decrement(gradient, scaled);
}

void CentredFactor::apply(const Vector& gradient, Vector& result) const {
  Vector reduced = to_frame(gradient, frame, intercept, outputs);
  const Vector loads =
      levels.reduce(gradient.segment(frame.eliminated.begin, levels.size()), reduced);
  result = step(core.solve(reduced), loads);
  if (outputs == 1) return;
  auto steps = as_table(result, outputs);
  const Vector shared =
      mobility.cwiseProduct(as_table(gradient, outputs).rowwise().mean()) - steps.rowwise().mean();
  steps.colwise() += shared;
}

Vector CentredFactor::step(const Vector& core_step, const Vector& loads) const {
  Vector result = Vector::Zero(size);
  from_frame(core_step, frame, intercept, outputs, result);
  if (levels.size() > 0)
    result.segment(frame.eliminated.begin, levels.size()) = levels.complete(core_step, loads);
  return result;
}

Vector CentredFactor::random_step(Random& random) const {
  const Vector core_step = core.colour(random.noise(core.scale.size()));
  return step(core_step, random.noise(levels.size()));
}

double CentredFactor::decrement_limit(const Vector& gradient) const {
  Vector scaled;
  apply(gradient, scaled);
  return decrement(gradient, scaled) / floor;
}

void apply_by_class(const Vector& mobility, double work, const ClassStep& class_step,
                    const Vector& gradient, Vector& result) {
  const Index columns = mobility.size();
  const Index classes = gradient.size() / columns;
  const auto slopes = as_table(gradient, classes);
  Vector common(columns);
  Matrix steps(columns, classes);
  // The two layouts meet a few rows at a time, in cache.
  const auto in_tiles = [&](auto body) {
    constexpr Index kTile = 128;
    parallel_ranges(columns, gradient.size(), [&](Range mine) {
      for (Index j = mine.begin; j < mine.end; j += kTile) body(j, std::min(kTile, mine.end - j));
    });
  };
  in_tiles([&](Index j, Index rows) {
    // Without a penalty the mean is rounding error, which would swamp a class that has faded.
    common.segment(j, rows) = (mobility.segment(j, rows).array() > 0)
                                  .select(slopes.middleRows(j, rows).rowwise().mean(), 0);
    steps.middleRows(j, rows) = slopes.middleRows(j, rows).colwise() - common.segment(j, rows);
  });
  parallel_ranges(classes, classes * work, [&](Range mine) {
    Vector step;
    for (Index k = mine.begin; k < mine.end; ++k) {
      class_step(k, steps.col(k), step);
      steps.col(k) = step;
    }
  });
  common.array() *= mobility.array();
  result.resize(gradient.size());
  in_tiles([&](Index j, Index rows) {
    common.segment(j, rows) -= steps.middleRows(j, rows).rowwise().mean();
    as_table(result, classes).middleRows(j, rows) =
        steps.middleRows(j, rows).colwise() + common.segment(j, rows);
  });
}

ClassFactors::ClassFactors(LinearForm& objective, Factors factors, std::vector<Group> groups)
    : factors_(std::move(factors)),
      groups_(std::move(groups)),
      shared_mobility_(shared_mobility(objective, objective.moments())),
      is_ridge_(objective.is_ridge()) {
  // A pass with several outputs costs less than as many passes with one.
  cost = factors_[0]->cost * factors_.size() / (1 + factors_.size() / 8.0);
}

void ClassFactors::apply(const Vector& gradient, Vector& result) const {
  const auto apply_factor = [&](Index k, const Vector& slopes, Vector& step) {
    factors_[k]->apply(slopes, step);
  };
  apply_by_class(shared_mobility_, 0.25 * square(factors_[0]->core.scale.size()), apply_factor,
                 gradient, result);
  const Index classes = std::ssize(factors_);
  Vector step;
  for (const auto& [direction, factor] : groups_) {
    factor->apply(as_table(gradient, classes) * direction, step);
    as_table(result, classes).noalias() += step * direction.transpose();
  }
}

double ClassFactors::decrement_limit(const Vector& gradient) const {
  // Classes that are confused only with each other move together more freely than their blocks say.
  const double floor = is_ridge_ ? 0.02 : 1e-3;
  Vector scaled;
  apply(gradient, scaled);
  return decrement(gradient, scaled) / floor;
}

PreconditionerPtr joined(LinearForm& objective, Factors factors) {
  if (factors.size() == 1) return factors[0];
  return std::make_shared<ClassFactors>(objective, std::move(factors));
}

}  // namespace sgfast
