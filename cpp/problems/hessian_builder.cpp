#include "problems/hessian_builder.hpp"

#include <numeric>

#include "data/images.hpp"
#include "problems/class_pairs.hpp"

namespace sgfast {
namespace {

// Eigenvalues of the scaled Hessian: the least that each precision resolves, and its rounding.
constexpr double kSingleResolves = 2e-5;
constexpr double kSingleRidge = 1e-6;
constexpr double kDoubleResolves = 1e-10;
constexpr double kDoubleRidge = 1e-13;
constexpr double kNull = 1e-22;

constexpr double kSampledFloor = 0.45;

// A column far from 0 has a slope that is rounded in proportion. Where such columns depend on each
// other, as a start, an end and a duration do, this keeps that error from becoming a long step.
constexpr double kOffsetShare = 1e-23;

Vector offset_ridge(const ColumnMoments& moments, const Frame& frame, const Vector& sizes) {
  const Index count = frame.shift.size();
  Vector ridge = Vector::Zero(sizes.size());
  ridge.head(count) = (kOffsetShare * moments.total * frame.shift.cwiseAbs2())
                          .cwiseMin(kDoubleResolves * sizes.head(count));
  return ridge;
}

// Whether a direction's curvature is only rounding, given its offset ridge.
bool is_null(double curvature, double ridge) { return !(curvature > kNull + 1e-6 * ridge); }

// Under l1, faces are solved with no other ridge, so only rounding can overstate a curvature.
double face_floor(double curvature, double ridge) {
  return is_null(curvature, ridge) ? 1 : std::min(1.0, (curvature + ridge) / (100 * kEpsilon));
}

std::shared_ptr<CentredFactor> empty_factor(const LinearForm& objective, Frame frame,
                                            Index outputs) {
  auto factor = std::make_shared<CentredFactor>();
  factor->frame = std::move(frame);
  factor->intercept = objective.intercept();
  factor->outputs = outputs;
  factor->size = objective.columns() * outputs;
  return factor;
}

// See resolve_weakest.
bool resolve_on_rows(const LinearForm& objective, const Design& rows, const Vector& weights,
                     CentredHessian& hessian, const Factor::Direction& weakest, bool may_be_rough) {
  const auto along = [&](const Vector& step) {
    const Vector squares = rows.multiply(step).cwiseAbs2();
    const double energy = weights.dot(squares);
    // A direction that is weak only because its rows have lost their curvature has little to gain.
    const bool has_faded =
        !objective.loss().is_quadratic() && weights.mean() * squares.sum() > 1e6 * energy;
    return RowsAlong{energy, may_be_rough && has_faded};
  };
  const auto of_images = [&](const Matrix& directions) {
    return image_products(rows, weights, hessian.factor->frame, directions);
  };
  return resolve_weakest(objective, hessian, weakest, along, of_images);
}

}  // namespace

double passes_per_gram(const Design& design, Index width) {
  const double length = std::min<double>(design.row_length(), width);
  return design.is_sparse() ? 4 + length / 4 : 2 + length / 46;
}

Frame frame_of(const LinearForm& objective, const ColumnMoments& moments, const Indices& features,
               Range eliminated) {
  if (!objective.intercept()) return {features, Vector::Zero(std::ssize(features)), eliminated};
  return {features, moments.shift()(features), eliminated};
}

CentredHessian penalise_gram(LinearForm& objective, const ColumnMoments& moments, Frame frame,
                             Gram sums, const Vector& sizes, bool is_single) {
  const auto factor = empty_factor(objective, std::move(frame), 1);
  const Indices& features = factor->frame.features;
  const Range eliminated = factor->frame.eliminated;
  Vector l2 = Vector::Zero(sizes.size());
  l2.head(std::ssize(features)) = objective.l2()(features);
  Vector added = l2.cwiseMax((1 - 1e-3) * sizes - sums.core.diagonal());
  // Plain least squares refines its answer with exact residuals.
  if (!objective.loss().is_quadratic() || objective.has_l1() || !objective.l2().isZero(0))
    added += offset_ridge(moments, factor->frame, sizes);
  sums.core.diagonal() += added;

  if (eliminated.size() > 0) {
    Indices levels(eliminated.size());
    std::iota(levels.begin(), levels.end(), eliminated.begin);
    const Vector diagonal =
        hessian_sizes(objective, moments, levels, Vector::Zero(eliminated.size()));
    factor->levels = {std::move(sums.border), diagonal.head(eliminated.size())};
    sums.core -= factor->levels.explained();
  }
  return {std::move(sums.core), sizes, l2, factor, is_single ? kSingleRidge : kEpsilon, added};
}

CentredHessian factor_gram(CentredHessian hessian, double least_ridge) {
  hessian.factor->core = cholesky(hessian.matrix, hessian.sizes,
                                  std::max({least_ridge, hessian.rounding, kDoubleRidge}));
  return hessian;
}

CentredHessian penalise_coupled(LinearForm& objective, const ColumnMoments& moments, Frame frame,
                                const Indices& coordinates, Matrix matrix, double damping) {
  const Index classes = objective.outputs();
  const auto factor = empty_factor(objective, std::move(frame), classes);
  const Indices& features = factor->frame.features;
  factor->mobility = shared_mobility(objective, moments);
  const Vector pooled = hessian_sizes(objective, moments, features, factor->frame.shift);
  const Vector ridge = damping * pooled + offset_ridge(moments, factor->frame, pooled);
  Vector sizes(matrix.rows());
  Vector l2(matrix.rows());
  std::vector<Indices> unpenalised(pooled.size());
  for (Index n = 0; n < sizes.size(); ++n) {
    const Index place = coordinates[n] / classes;
    const Index j = place < std::ssize(features) ? features[place] : objective.features();
    l2[n] = objective.l2()[j];
    matrix(n, n) += l2[n] + ridge[place];
    sizes[n] = std::max(matrix(n, n), kDoubleResolves * pooled[place]);
    if (l2[n] + objective.l1()[j] == 0) unpenalised[place].push_back(n);
  }
  // Moving all classes of an unpenalised column together changes nothing: any curvature will do.
  for (const Indices& column : unpenalised) {
    if (!column.empty()) matrix(column, column).array() += 0.1 * sizes(column).minCoeff() / classes;
  }
  return {std::move(matrix), sizes, l2, factor};
}

CentredHessian factor_coupled(CentredHessian hessian) {
  CentredFactor& factor = *hessian.factor;
  factor.core = cholesky(hessian.matrix, hessian.sizes, 100 * kEpsilon);
  factor.is_singular = factor.core.weakest().eigenvalue < 100 * factor.core.ridge;
  return hessian;
}

Matrix take_loss_matrix(CentredHessian& hessian) {
  // Well above the rounding of a slope, or weights would drift along a direction that is flat.
  const double ridge = std::max(hessian.rounding, 64 * kEpsilon);
  Matrix matrix = std::move(hessian.matrix);
  matrix.diagonal() = (matrix.diagonal() + ridge * hessian.sizes - hessian.l2).cwiseMax(0.0);
  mirror_lower(matrix);
  return matrix;
}

bool needs_double_precision(const CentredHessian& hessian, const Factor::Direction& weakest) {
  return hessian.rounding == kSingleRidge && weakest.eigenvalue < kSingleResolves;
}

double floor_along(const LinearObjective& objective, const Vector& weights, const Frame& frame,
                   const Factor::Direction& weakest) {
  if (weakest.eigenvalue > kDoubleResolves) return 1;
  Vector step = Vector::Zero(objective.size());
  from_frame(weakest.vector, frame, objective.intercept(), 1, step);
  const double offsets = frame.shift.cwiseProduct(step(frame.features)).squaredNorm();
  return face_floor(
      weights.dot(objective.design().multiply(step).cwiseAbs2()) + objective.l2_product(step, step),
      kOffsetShare * weights.sum() * offsets);
}

bool resolve_weakest(const LinearForm& objective, CentredHessian& hessian,
                     const Factor::Direction& weakest,
                     const std::function<RowsAlong(const Vector&)>& along,
                     const ImageProducts& of_images) {
  CentredFactor& factor = *hessian.factor;
  const Index levels = factor.frame.eliminated.size();
  if (weakest.eigenvalue > std::max(kDoubleResolves, 10 * factor.core.ridge)) return true;

  // The data itself tells an exact dependence, which a ridge covers,
  // from a near one, which needs QR.
  const Vector step = factor.step(weakest.vector, Vector::Zero(levels));
  const auto [energy, may_be_rough] = along(step);
  const double curvature = energy + objective.l2().dot(step.cwiseAbs2());
  const double offsets = (hessian.added - hessian.l2).dot(weakest.vector.cwiseAbs2());
  if (is_null(curvature, offsets)) {
    Factor damped =
        cholesky(hessian.matrix, hessian.sizes, std::max(kDoubleResolves, factor.core.ridge));
    // The ridge would also slow any direction that is merely weak.
    const bool may_refine = levels == 0 && !objective.has_l1() && objective.loss().is_quadratic();
    factor.core = may_refine && damped.weakest().eigenvalue > 1.01 * damped.ridge
                      ? cholesky_qr(factor.core, hessian.added, of_images)
                      : std::move(damped);
  } else if (objective.has_l1()) {
    factor.floor = face_floor(curvature, offsets);
  } else if (levels == 0 && !may_be_rough) {
    // Rows in a linear tail have a slope along directions that the curved rows leave flat.
    const double ridge = objective.loss().has_linear_tails() ? kDoubleResolves : 0;
    factor.core = cholesky_qr(factor.core, hessian.added, of_images, ridge);
  } else {
    factor.floor = std::min(1.0, (curvature + offsets) / weakest.eigenvalue);
    // Only least squares cannot do without QR, so other losses pay less for it.
    const Index widest_qr = objective.loss().is_quadratic() ? kLargestFactor : 1000;
    return may_be_rough || factor.floor >= 0.5 || is_null(energy, offsets) ||
           objective.features() > widest_qr;
  }
  return true;
}

std::shared_ptr<CentredFactor> factor_sums(LinearObjective& objective, const Vector& shift,
                                           Matrix sums) {
  const Design& design = objective.design();
  const ColumnMoments& moments = objective.moments();
  const Frame frame{features_outside({}, design), shift, {}};
  const Vector sizes = hessian_sizes(objective, moments, frame.features, shift);
  CentredHessian hessian = factor_gram(
      penalise_gram(objective, moments, frame, {std::move(sums), {}, {}}, sizes, false));
  const Factor::Direction weakest = hessian.factor->core.weakest();
  resolve_on_rows(objective, design, objective.weights(), hessian, weakest, /*may_be_rough=*/false);
  return hessian.factor;
}

// At least a dozen rows a column, and as many more as cost about half a pass over the data.
double HessianBuilder::sample_size(Index core_width, Index levels) const {
  const Design& design = objective_.design();
  return std::max(12.0 * (core_width + levels),
                  design.rows() / (2 * passes_per_gram(design, core_width)));
}

bool HessianBuilder::gains_by_sampling(const Vector& weights, Index features, Index levels) const {
  constexpr double kSmallWork = 1e5;
  const Design& design = objective_.design();
  // On short sparse rows, the whole Gram matrix costs little more than the leverages would.
  const bool is_cheap =
      design.work() < kSmallWork || (design.is_sparse() && design.row_length() < 13);
  // A quadratic needs only one Hessian, and an exact one saves it several passes.
  const bool is_worth_it =
      objective_.loss().is_quadratic() && passes_per_gram(design, features) < 10;
  return !is_cheap && !is_worth_it && 3 * sample_size(features + 1, levels) <= design.rows() &&
         weights.sum() > 0;
}

// Sums over sparse rows skip those of weight 0 anyway.
std::optional<RowSample> HessianBuilder::rows_worth_picking(const Vector& weights) const {
  const double share = objective_.design().is_sparse() ? 0.25 : 0.8;
  return curved_rows(objective_, weights, share * weights.size());
}

CentredHessian HessianBuilder::sketch(const Vector& weights, const Indices& features) {
  const Design& design = objective_.design();
  const auto curved = rows_worth_picking(weights);
  return curved
             ? assemble(design.select(curved->rows), curved->reweigh(weights), features, {}, false)
             : assemble(design, weights, features, {}, false);
}

CentredHessian HessianBuilder::build(const Vector& weights, const Indices& features,
                                     Range eliminated, bool may_sample) {
  constexpr double kStaleLeverage = 0.6;
  const Design& design = objective_.design();
  const double count = sample_size(std::ssize(features) + 1, eliminated.size());
  const bool samples =
      may_sample && gains_by_sampling(weights, std::ssize(features), eliminated.size());
  if (const auto curved = rows_worth_picking(weights);
      curved && (!samples || std::ssize(curved->rows) < count)) {
    return build_from(design.select(curved->rows), curved->reweigh(weights), features, eliminated,
                      may_sample);
  }
  if (!samples) return build_from(design, weights, features, eliminated, may_sample);

  const double total = weights.sum();
  if (!latest_ || latest_->frame.features != features) {
    const RowSample pilot = draw(weights, count / 2);
    const auto guide = factor_gram(
        assemble(design.select(pilot.rows), pilot.reweigh(weights), features, eliminated, true),
        kSingleRidge);
    measure_leverage(weights, *guide.factor, total);
  } else if ((weights / total - measured_weights_.cast<double>()).lpNorm<1>() > kStaleLeverage) {
    measure_leverage(weights, *latest_, latest_total_);
  }
  latest_.reset();
  const RowSample sample = draw(weights, count);
  CentredHessian hessian =
      build_from(design.select(sample.rows), sample.reweigh(weights), features, eliminated, true);
  hessian.factor->floor *= kSampledFloor;
  if (hessian.rounding == kSingleRidge) hessian.factor->core.round_to_single();
  latest_ = hessian.factor;
  latest_total_ = total;
  return hessian;
}

void HessianBuilder::follow(const HessianBuilder& other) {
  single_precision_ = other.single_precision_;
  latest_ = other.latest_;
  latest_total_ = other.latest_total_;
  reach_ = other.reach_;
  measured_weights_ = other.measured_weights_;
}

RowSample HessianBuilder::draw(const Vector& weights, double count) {
  if (reach_.size() == 0) return draw_rows(weights, count, random_);
  // A share by weight alone covers the rows whose leverage was underestimated.
  const double total = weights.sum();
  Vector scores = (weights.cwiseProduct(reach_) / total).cwiseMin(1.0);
  scores += (0.25 * scores.sum() / total) * weights;
  return draw_rows(scores, count, random_);
}

// A row's reach is x' inverse(M) x, the mean square of its prediction under random steps of
// covariance inverse(M). Rows that the guide's sample missed come out huge, and are then certain.
void HessianBuilder::measure_leverage(const Vector& weights, const CentredFactor& guide,
                                      double guide_total) {
  constexpr Index kProbes = 4;
  const Design& design = objective_.design();
  Vector probes(design.columns() * kProbes);
  for (Index k = 0; k < kProbes; ++k) as_table(probes, kProbes).col(k) = guide.random_step(random_);
  reach_.resize(design.rows());
  const auto visitor = [&](Range rows, double* values) {
    const auto moves =
        Eigen::Matrix<double, kProbes, Eigen::Dynamic>::Map(values, kProbes, rows.size());
    reach_.segment(rows.begin, rows.size()) =
        (guide_total / kProbes) * moves.colwise().squaredNorm();
    return Sums(0, 0);
  };
  design.sweep(&probes, kProbes, visitor, nullptr);
  measured_weights_ = (weights / weights.sum()).cast<float>();
  if (objective_.outputs() == 1) ++objective_.passes;
}

CentredHessian HessianBuilder::assemble(const Design& rows, const Vector& weights,
                                        const Indices& features, Range eliminated, bool is_pilot) {
  constexpr double kSmallGram = 2e7;
  if (objective_.outputs() == 1) objective_.passes += 1.0 * rows.rows() / objective_.samples();
  const bool is_plain = &rows == &objective_.design() && objective_.loss().is_quadratic();
  ColumnMoments moments = is_plain ? objective_.moments() : column_moments(rows, weights);
  if (is_pilot) {
    // It need not learn the size of a column that it missed: any row that has it must be taken.
    constexpr double kNextToNothing = 1e-100;
    const auto is_missed = moments.spread.array() == 0 && moments.mean.array() == 0;
    moments.spread = is_missed.select(kNextToNothing * moments.total, moments.spread);
  }
  Frame frame = frame_of(objective_, moments, features, eliminated);
  const Vector sizes = hessian_sizes(objective_, moments, features, frame.shift);

  Gram sums;
  const bool is_single = single_precision_ && !rows.is_sparse() && sizes.size() > kNarrowGram &&
                         rows.rows() * square(sizes.size()) > kSmallGram;
  if (is_single) {
    sums.core = single_precision_gram(rows, weights, frame, sizes);
  } else {
    sums = gram(rows, weights, frame);
  }
  CentredHessian hessian =
      penalise_gram(objective_, moments, std::move(frame), std::move(sums), sizes, is_single);
  hessian.factor->cost = 1 +
                         passes_per_gram(rows, sizes.size()) * rows.rows() / objective_.samples() +
                         std::pow(sizes.size(), 3) / (150 * objective_.design().work());
  return hessian;
}

CentredHessian HessianBuilder::build_from(const Design& rows, const Vector& weights,
                                          const Indices& features, Range eliminated,
                                          bool may_be_rough) {
  CentredHessian hessian = factor_gram(assemble(rows, weights, features, eliminated, false));
  const Factor::Direction weakest = hessian.factor->core.weakest();
  if (needs_double_precision(hessian, weakest)) {
    single_precision_ = false;
    return build_from(rows, weights, features, eliminated, may_be_rough);
  }
  if (resolve_on_rows(objective_, rows, weights, hessian, weakest, may_be_rough)) return hessian;
  return build_from(rows, weights, features_outside({}, rows), {}, may_be_rough);
}

CentredHessian coupled_hessian(LinearObjective& objective, const LinearCurvature& curvature,
                               const Support& support, double damping, bool is_sampled) {
  constexpr double kSampledPairsFloor = 0.02;  // An assumption, since no true leverage is known.
  const Design& design = objective.design();
  const ColumnMoments moments = column_moments(design, curvature.mean_row_weights(damping));
  Frame frame = frame_of(objective, moments, support.features, {});
  const Indices coordinates = support.coordinates.empty()
                                  ? all_coordinates(objective, support.features)
                                  : support.coordinates;
  const bool is_single = is_sampled && !design.is_sparse() &&
                         std::ssize(support.features) > kNarrowGram &&
                         objective.builder(0).may_use_single_precision();
  Matrix matrix =
      is_sampled ? sampled_class_pairs_gram(objective, curvature, frame, coordinates, is_single)
                 : class_pairs_gram(objective, curvature, frame, coordinates);
  CentredHessian hessian = penalise_coupled(objective, moments, std::move(frame), coordinates,
                                            std::move(matrix), damping);
  if (is_sampled) hessian.factor->floor = kSampledPairsFloor;
  if (is_single) hessian.rounding = kSingleRidge;
  return hessian;
}

}  // namespace sgfast
