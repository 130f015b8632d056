#include "problems/linear_curvature.hpp"

#include <numeric>

#include "base/memory.hpp"
#include "base/parallel.hpp"
#include "problems/class_groups.hpp"
#include "problems/class_pairs.hpp"
#include "problems/dominant_columns.hpp"
#include "problems/heavy_rows.hpp"
#include "problems/hessian_builder.hpp"
#include "problems/kernel_factor.hpp"
#include "problems/linear_preconditioners.hpp"

namespace sgfast {
namespace {

constexpr double kDiagonalShare = 0.03;
constexpr double kLightRowsShare = 0.3;

// The largest eigenvalue of inverse(M) A' diag(weights) A, by a few steps of power iteration.
// It starts with the signs of the rows' `moves`: plain noise can miss the way that they left by.
double largest_share(const Design& rows, const Vector& weights, const Vector& moves, Index outputs,
                     const Preconditioner& preconditioner) {
  constexpr int kIterations = 3;
  constexpr double kClearlySmall = 1e-3;
  const Vector roots = weights.cwiseSqrt();
  Vector probe = Random(0).noise(weights.size());
  probe = moves.array().sign() * (0.5 + probe.array().abs());
  Vector direction;
  double share = 0;
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    const Vector push = rows.multiply_transposed(roots.cwiseProduct(probe), outputs);
    if (preconditioner.decrement_error(push) > probe.squaredNorm()) return 1;
    preconditioner.apply(push, direction);
    const Vector image = roots.cwiseProduct(rows.multiply(direction, outputs));
    const double size = image.squaredNorm();
    if (size == 0) return 0;
    share = size / image.dot(probe);
    if (!(share > 0)) return 1;  // Rounding has swamped the product.
    if (size < kClearlySmall) break;
    probe = image;
  }
  return share;
}

// 1 - p, for rows of probabilities. Near 1 a subtraction would leave 0, while the slope is not 0.
Eigen::ArrayXd complement(const Span& p, Index classes) {
  constexpr double kFewDigits = 1e-9;
  Eigen::ArrayXd rest = 1 - p;
  for (Index k = 0; k < p.size(); ++k) {
    if (rest[k] > kFewDigits) continue;
    const Index before = k % classes;
    rest[k] = p.segment(k - before, before).sum() + p.segment(k + 1, classes - before - 1).sum();
  }
  return rest;
}

// Of D, for a block of rows.
void write_diagonal(const LinearObjective& objective, Range rows, const double* predictions,
                    double* diagonal) {
  const Index outputs = objective.outputs();
  objective.loss().curvature({rows.size(), objective.data().target + rows.begin, predictions},
                             diagonal);
  if (Span p(diagonal, rows.size() * outputs); outputs > 1) p *= complement(p, outputs);
  objective.weigh(rows, outputs, diagonal);
}

// The size of the difference, and the two sizes together.
Sums change_between(const Eigen::Ref<const Vector>& now, const Eigen::Ref<const Vector>& then) {
  return {(now - then).lpNorm<1>(), (now.cwiseAbs() + then.cwiseAbs()).sum()};
}

double relative(const Sums& change) { return change[0] > 0 ? 2 * change[0] / change[1] : 0; }

// With no `curved` rows given, it takes them all.
std::shared_ptr<KernelFactor> kernel_factor(LinearObjective& objective, const Vector& weights,
                                            const std::optional<RowSample>& curved) {
  if (!curved)
    return std::make_shared<KernelFactor>(objective, objective.design(), objective.kernel(),
                                          weights);
  const Design rows = objective.design().select(curved->rows);
  // The kernel of all the rows serves every later factor too.
  constexpr Index kAffordableRows = 4000;
  const Index most_rows = std::min(3 * rows.rows(), std::max(rows.features(), kAffordableRows));
  const bool shares = objective.has_kernel() || objective.samples() <= most_rows;
  const auto factor = std::make_shared<KernelFactor>(
      objective, rows,
      shares ? objective.kernel().among(curved->rows) : Kernel::of(objective, rows),
      curved->reweigh(weights));
  if (!shares)
    factor->cost += passes_per_gram(rows, rows.rows()) * rows.rows() / objective.samples();
  return factor;
}

// Null unless the rows near a margin are far fewer than the columns, and their factor is sharp.
PreconditionerPtr factor_of_few_rows(LinearObjective& objective, const Vector& weights,
                                     Index width) {
  constexpr Index kNarrow = 100;
  if (!objective.is_ridge() || width < kNarrow) return nullptr;
  const auto curved = curved_rows(objective, weights, 0.8 * width);
  if (!curved) return nullptr;
  const auto factor = kernel_factor(objective, weights, curved);
  return factor->is_sharp() ? factor : nullptr;
}

}  // namespace

std::optional<RowSample> curved_rows(LinearObjective& objective, const Vector& weights,
                                     double most) {
  constexpr double kTrifle = 1e-3;
  const auto is_faint = weights.array() > 0 && weights.array() < 1e-9 * weights.mean();
  double level = 0;  // Of a row's curvature, before it is weighted.
  if (objective.is_ridge() && is_faint.count() > weights.size() / 10) {
    const ColumnMoments& all = objective.moments();
    const Vector squares = all.squares_about(all.mean * objective.intercept());
    const double reach = squares.cwiseQuotient(objective.l2().head(squares.size())).sum();
    level = kTrifle / (reach + 1 / weights.sum());
  }
  return rows_if(weights.size(), most,
                 [&](Index i) { return weights[i] > level * objective.weight(i); });
}

LinearCurvature::LinearCurvature(LinearObjective& objective, const Vector& predictions,
                                 double fraction)
    : Curvature(objective.size()),
      objective_(objective),
      predictions_(uninitialised<Vector>(predictions.size())),
      diagonal_(uninitialised<Vector>(predictions.size())),
      l2_(objective.l2()) {
  const Index outputs = objective.outputs();
  const auto visitor = [&](Range rows, double* /*scratch*/) {
    const Index first = rows.begin * outputs;
    std::copy_n(predictions.data() + first, rows.size() * outputs, predictions_.data() + first);
    write_diagonal(objective, rows, predictions.data() + first, diagonal_.data() + first);
    return Sums(0, 0);
  };
  objective.design().sweep(nullptr, outputs, visitor, nullptr);
  if (fraction < 1) {
    subsample_ = draw_rows(mean_row_weights(0), std::ceil(fraction * objective.samples()),
                           objective.random());
  }
}

const Vector& LinearCurvature::probabilities() const {
  if (probabilities_.size() > 0) return probabilities_;
  Vector result = uninitialised<Vector>(predictions_.size());
  const auto visitor = [&](Range rows, double* /*scratch*/) {
    const Index first = rows.begin * objective_.outputs();
    objective_.loss().curvature(
        {rows.size(), objective_.data().target + rows.begin, predictions_.data() + first},
        result.data() + first);
    return Sums(0, 0);
  };
  objective_.design().sweep(nullptr, objective_.outputs(), visitor, nullptr);
  return probabilities_ = std::move(result);
}

void LinearCurvature::multiply(const Vector& v, Vector& result) {
  const Index outputs = objective_.outputs();
  // Rows beyond a margin add nothing to a product, and are often most of the rows.
  if (!std::exchange(has_multiplied_, true) && !subsample_ && outputs == 1) {
    subsample_ = rows_if(diagonal_.size(), 0.8 * diagonal_.size(),
                         [&](Index i) { return diagonal_[i] != 0; });
  }
  const double* const all_p = outputs > 1 ? probabilities().data() : nullptr;
  const auto visitor = [&](Range rows, double* values) {
    if (outputs == 1 && !subsample_) {
      Span(values, rows.size()) *= diagonal_.segment(rows.begin, rows.size()).array();
      return Sums(0, 0);
    }
    for (Index k = rows.begin; k < rows.end; ++k, values += outputs) {
      const Index i = subsample_ ? subsample_->rows[k] : k;
      const double boost = subsample_ ? subsample_->boosts[k] : 1;
      if (outputs == 1) {
        *values *= boost * diagonal_[i];
      } else {
        const ConstSpan p(all_p + i * outputs, outputs);
        Span moves(values, outputs);
        moves = boost * objective_.weight(i) * p * (moves - (p * moves).sum());
      }
    }
    return Sums(0, 0);
  };
  const Design design =
      subsample_ ? objective_.design().select(subsample_->rows) : objective_.design();
  design.sweep(&v, outputs, visitor, &result);
  objective_.add_l2_product(v, result);
  objective_.passes += 1.0 * design.rows() / objective_.samples();
}

Matrix LinearCurvature::matrix() {
  const Design& design = objective_.design();
  const Index outputs = objective_.outputs();
  const Frame frame{features_outside({}, design), Vector::Zero(design.features()), {}};
  Matrix hessian =
      outputs > 1 ? coupled_gram(frame) : gram(design, diagonal_.cwiseMax(0.0), frame).core;
  if (diagonal_.minCoeff() < 0 && outputs == 1) {
    hessian -= gram(design, (-diagonal_).cwiseMax(0.0), frame).core;
  }
  for (Index j = 0; j < size_; ++j) hessian(j, j) += l2_[j / outputs];
  mirror_lower(hessian);
  return hessian;
}

Matrix LinearCurvature::coupled_gram(const Frame& frame) const {
  return class_pairs_gram(objective_, *this, frame, all_coordinates(objective_, frame.features));
}

const Vector& LinearCurvature::safe_curvatures() const {
  if (safe_.size() == 0) safe_ = objective_.safe_curvatures(predictions_);
  return safe_;
}

Vector LinearCurvature::damped(Vector weights, double damping) const {
  if (damping == 0) return weights;
  return weights + damping * (safe_curvatures() - weights).cwiseMax(0.0);
}

Vector LinearCurvature::row_weights(Index output, double damping) const {
  if (objective_.outputs() == 1) return damped(diagonal_.cwiseAbs(), damping);
  return damped(as_table(diagonal_, objective_.outputs()).col(output), damping);
}

Vector LinearCurvature::mean_row_weights(double damping) const {
  if (objective_.outputs() == 1) return row_weights(0, damping);
  return damped(as_table(diagonal_, objective_.outputs()).rowwise().mean(), damping);
}

PreconditionerPtr LinearCurvature::approximate(Approximation kind, double damping) {
  if (kind == Approximation::kNone) return std::make_shared<Preconditioner>();
  // In wide data most directions meet no row, and have the penalty's curvature alone. A diagonal
  // would scatter those eigenvalues, so it heeds only a share of the loss.
  if (kind == Approximation::kDiagonal) {
    const bool is_wide = objective_.is_ridge() && objective_.features() > objective_.samples();
    ++objective_.passes;
    return diagonal_of(column_moments(objective_.design(), mean_row_weights(damping)), damping,
                       is_wide ? std::lerp(kDiagonalShare, 1.0, damping) : 1);
  }
  if (kind == Approximation::kHeavyRows) {
    Matrix weights(objective_.samples(), objective_.outputs());
    for (Index k = 0; k < weights.cols(); ++k) weights.col(k) = row_weights(k, damping);
    const ColumnMoments moments = column_moments(objective_.design(), weights.rowwise().mean());
    return std::make_shared<HeavyRows>(objective_, std::move(weights), moments,
                                       diagonal_of(moments, damping, 1),
                                       std::lerp(kLightRowsShare, 1.0, damping));
  }
  if (kind == Approximation::kKernelFactor) {
    const Vector weights = row_weights(0, damping);
    return kernel_factor(objective_, weights,
                         curved_rows(objective_, weights, 0.9 * weights.size()));
  }
  const bool sampled = kind == Approximation::kSampledFactor;
  const Index classes = objective_.outputs();
  const Range eliminated = classes == 1 || sampled ? objective_.eliminated_features() : Range();
  const Indices features = features_outside(eliminated, objective_.design());
  const auto factor_of = [&](Index k, const Vector& weights) {
    return objective_.builder(k).build(weights, features, eliminated, sampled).factor;
  };
  if (classes == 1) {
    const Vector weights = row_weights(0, damping);
    const bool is_lasting = damping == 1 || objective_.loss().is_quadratic();  // And often applied.
    const auto by_rows =
        is_lasting ? nullptr : factor_of_few_rows(objective_, weights, std::ssize(features));
    return by_rows ? by_rows : factor_of(0, weights);
  }
  if (!sampled)
    return factor_coupled(coupled_hessian(objective_, *this, {features, {}}, damping, false))
        .factor;

  // The threads must find these ready.
  objective_.moments();
  if (damping > 0) safe_curvatures();
  Factors factors(classes);
  const Indices leaders = alike_classes();
  Indices built;
  for (Index k = 0; k < classes; ++k) {
    if (leaders[k] == k) built.push_back(k);
  }
  const Index count = std::ssize(built);
  const int tasks = std::min<Index>(threads_for(count * objective_.design().work()), count);
  parallel(tasks, [&](int task) {
    for (Index n = task; n < count; n += tasks)
      factors[built[n]] = factor_of(built[n], row_weights(built[n], damping));
  });
  for (Index k = 0; k < classes; ++k) {
    if (leaders[k] == k) continue;
    factors[k] = factors[leaders[k]];
    objective_.builder(k).follow(objective_.builder(leaders[k]));
  }
  return std::make_shared<ClassFactors>(
      objective_, std::move(factors),
      damping == 0 ? group_factors(features, eliminated) : std::vector<ClassFactors::Group>());
}

PreconditionerPtr LinearCurvature::diagonal_of(const ColumnMoments& moments, double damping,
                                               double share) {
  return diagonal_preconditioner(objective_, moments, share, [&](const Indices& features) {
    Factors factors;
    for (Index k = 0; k < objective_.outputs(); ++k) {
      HessianBuilder builder(objective_, objective_.random().bits());
      factors.push_back(builder.build(row_weights(k, damping), features, {}, false).factor);
    }
    return factors;
  });
}

Design LinearCurvature::probability_rows() const {
  const Index classes = objective_.outputs();
  return {Dense<double>{probabilities().data(), classes}, objective_.samples(), classes, false};
}

Matrix LinearCurvature::class_ties() const {
  const Index classes = objective_.outputs();
  const Frame whole{features_outside({}, classes), Vector::Zero(classes), {}};
  Matrix ties = gram(probability_rows(), objective_.weights(), whole).core;
  mirror_lower(ties);
  return ties;
}

// Without a penalty, a group that has parted from the rest would take a wild step.
std::vector<ClassFactors::Group> LinearCurvature::group_factors(const Indices& features,
                                                                Range eliminated) {
  constexpr Index kMostClasses = 200;  // The search is cubic in them.
  const Index classes = objective_.outputs();
  if (!objective_.is_ridge() || classes < 4 || classes > kMostClasses || is_constant()) return {};
  const Vector weights = objective_.weights();
  const Design rows = probability_rows();
  std::vector<ClassFactors::Group> groups;
  for (const Indices& members : loose_groups(class_ties())) {
    Vector inside = Vector::Zero(classes);
    inside(members).setOnes();
    const Vector direction = inside.array() - inside.mean();
    const Vector curvatures = weights.array() * rows.multiply(inside).array() *
                              rows.multiply(1 - inside.array()).array() / direction.squaredNorm();
    HessianBuilder builder(objective_, objective_.random().bits());
    groups.push_back(
        {direction.normalized(), builder.build(curvatures, features, eliminated, true).factor});
  }
  probabilities_ = Vector();  // An anchor lasts, and has no further use for them.
  return groups;
}

bool LinearCurvature::is_constant() const {
  return std::equal(predictions_.begin() + objective_.outputs(), predictions_.end(),
                    predictions_.begin());
}

Indices LinearCurvature::alike_classes() const {
  constexpr double kAlike = 1.3;
  Indices leaders(objective_.outputs());
  std::iota(leaders.begin(), leaders.end(), 0);
  if (!is_constant()) return leaders;
  for (Index k = 1; k < std::ssize(leaders); ++k) {
    for (Index l = 0; l < k && leaders[k] == k; ++l) {
      const auto [low, high] = std::minmax(diagonal_[k], diagonal_[l]);
      if (leaders[l] == l && high < kAlike * low) leaders[k] = l;
    }
  }
  return leaders;
}

double LinearCurvature::drift(const Curvature& earlier) const {
  const auto& before = static_cast<const LinearCurvature&>(earlier);
  return std::max(relative(change_between(diagonal_, before.diagonal_)),
                  relative(change_between(l2_, before.l2_)));
}

std::optional<double> LinearCurvature::sampled_drift(const Point& later) const {
  constexpr Index kFewestRows = 1 << 12;
  constexpr Index kFewestEntries = 1 << 17;
  constexpr Index kRun = 32;
  constexpr Index kStride = 8 * kRun + 1;
  const Index rows = objective_.samples();
  const Index outputs = objective_.outputs();
  if (rows < kFewestRows || rows * outputs < kFewestEntries || objective_.loss().is_interpreted())
    return {};
  Vector now(kRun * outputs);
  Sums change = Sums::Zero();
  for (Index i = 0; i + kRun <= rows; i += kStride) {
    write_diagonal(objective_, {i, i + kRun}, later.predictions.data() + i * outputs, now.data());
    change += change_between(now, diagonal_.segment(i * outputs, now.size()));
  }
  return std::max(relative(change), relative(change_between(objective_.l2(), l2_)));
}

double LinearCurvature::kept_across_kinks(const Point& point, double gap,
                                          const Preconditioner& of_this) const {
  if (!objective_.loss().has_kinks()) return 1;
  Vector predictions = point.predictions;
  if (!objective_.cross_near_kinks(gap, predictions)) return 1;
  return LinearCurvature(objective_, predictions).kept_of(*this, of_this);
}

double LinearCurvature::lost_since(const LinearCurvature& anchor, Index k) const {
  const double lost = std::max(std::abs(anchor.diagonal_[k]) - 2 * std::abs(diagonal_[k]), 0.0);
  // A class that parts from its rivals makes half the move, and shows a quarter of the curvature.
  if (objective_.outputs() > 1) return 4 * lost;
  // A row that sits on a kink of its loss crosses it by rounding alone.
  const double move = std::abs(predictions_[k] - anchor.predictions_[k]);
  return move > 16 * kEpsilon * (1 + std::abs(predictions_[k])) ? lost : 0;
}

// H >= (H_anchor - A' diag(lost) A) / 2, where only rows that lost over half their curvature count.
double LinearCurvature::kept_of(const LinearCurvature& anchor,
                                const Preconditioner& of_anchor) const {
  const Index outputs = objective_.outputs();
  const double penalty_kept =
      (anchor.l2_.array() > 0).select(l2_.array() / anchor.l2_.array(), 1).minCoeff();
  if (of_anchor.limit_needs_only_penalty()) return std::min(penalty_kept, 1.0);

  Indices losers;
  for (Index k = 0; k < diagonal_.size(); ++k) {
    if (anchor.diagonal_[k] <= 2 * diagonal_[k] || lost_since(anchor, k) == 0) continue;
    if (losers.empty() || losers.back() != k / outputs) losers.push_back(k / outputs);
  }
  const double half = std::min(0.5, penalty_kept);
  if (losers.empty()) return half;
  // Only a factor can tell how much those rows matter.
  if (!of_anchor.is_factor()) return 0;

  Vector weights(std::ssize(losers) * outputs);
  Vector moves(weights.size());
  for (Index k = 0; k < weights.size(); ++k) {
    const Index entry = losers[k / outputs] * outputs + k % outputs;
    weights[k] = lost_since(anchor, entry);
    moves[k] = predictions_[entry] - anchor.predictions_[entry];
  }
  const Design rows = objective_.design().select(losers);
  return half * (1 - largest_share(rows, weights, moves, outputs, of_anchor));
}

}  // namespace sgfast
