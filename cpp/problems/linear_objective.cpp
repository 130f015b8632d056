#include "problems/linear_objective.hpp"

#include "base/parallel.hpp"
#include "data/categories.hpp"
#include "problems/hessian_builder.hpp"
#include "problems/kernel_factor.hpp"
#include "problems/linear_curvature.hpp"
#include "problems/linear_line.hpp"

namespace sgfast {

LinearObjective::LinearObjective(Design design, std::shared_ptr<const Loss> loss, Samples samples,
                                 std::uint64_t seed)
    : LinearForm(design.features(), design.intercept(), std::move(loss)),
      design_(std::move(design)),
      samples_(samples),
      equal_(1.0 / design_.rows()),
      random_(seed) {
  design_.visit_serially(loss_->is_interpreted());
  for (Index k = 0; k < outputs(); ++k) builders_.emplace_back(*this, random_.bits());
}

LinearObjective::~LinearObjective() = default;

void LinearObjective::evaluate(Point& point) {
  const Index width = outputs();
  point.predictions.resize(samples() * width);
  const auto visitor = [&](Range rows, double* values) {
    double* const predictions = point.predictions.data() + rows.begin * width;
    std::copy_n(values, rows.size() * width, predictions);
    add_offsets(rows, predictions);
    return Sums(score(rows, predictions, values), 0);
  };
  point.value = design_.sweep(&point.x, width, visitor, &point.gradient)[0];
  point.value += 0.5 * l2_product(point.x, point.x);
  add_l2_product(point.x, point.gradient);
  ++passes;
}

double LinearObjective::value(const Vector& x) {
  const Index width = outputs();
  const auto visitor = [&](Range rows, double* values) {
    thread_local std::vector<double> slopes;
    slopes.resize(rows.size() * width);
    add_offsets(rows, values);
    return Sums(score(rows, values, slopes.data()), 0);
  };
  return design_.sweep(&x, width, visitor, nullptr)[0] + 0.5 * l2_product(x, x) + l1_norm(x);
}

std::unique_ptr<Line> LinearObjective::line(const Point& from, const Vector& direction) {
  return std::make_unique<LinearLine>(*this, from, direction);
}

std::shared_ptr<Curvature> LinearObjective::curvature(const Point& point, double fraction) {
  return std::make_shared<LinearCurvature>(*this, point.predictions, fraction);
}

void LinearObjective::batch_gradient(const Vector& x, IndexSpan rows, Vector& gradient) {
  const Index count = std::ssize(rows);
  const Index width = outputs();
  batch_curvatures_.resize(count);
  const auto visitor = [&](Range block, double* values) {
    batch_slopes(rows.subspan(block.begin, block.size()), count, values,
                 &batch_curvatures_[block.begin]);
    return Sums(0, 0);
  };
  design_.select({rows.begin(), rows.end()}).sweep(&x, width, visitor, &gradient);
  add_l2_product(x, gradient);
  passes += equal_ * count;
}

void LinearObjective::batch_slopes(IndexSpan rows, Index batch_size, double* values,
                                   double* curvatures) const {
  const Index count = std::ssize(rows);
  const Index width = outputs();
  thread_local std::vector<double> scratch;
  scratch.resize(count * (width + 2));
  double* const targets = scratch.data();
  double* const predictions = targets + count;
  if (curvatures == nullptr) curvatures = predictions + count * width;
  std::copy_n(values, count * width, predictions);
  for (Index k = 0; k < count; ++k) {
    targets[k] = samples_.target[rows[k]];
    add_offsets({rows[k], rows[k] + 1}, predictions + k * width);
  }
  loss_->sample_block({count, targets, predictions}, values, curvatures);
  for (Index k = 0; k < count; ++k) {
    const double share = weight(rows[k]) * samples() / batch_size;
    curvatures[k] *= share;
    Span(values + k * width, width) *= share;
  }
}

double LinearObjective::batch_curvature(IndexSpan rows, const Vector& direction) {
  const Vector moves = design_.select({rows.begin(), rows.end()}).multiply(direction, outputs());
  return as_table(moves, outputs()).rowwise().squaredNorm().dot(batch_curvatures_) +
         l2_product(direction, direction);
}

Vector LinearObjective::weights() const {
  if (samples_.weight == nullptr) return Vector::Constant(samples(), equal_);
  return Vector::Map(samples_.weight, samples());
}

void LinearObjective::weigh(Range rows, Index width, double* values) const {
  if (samples_.weight == nullptr) {
    Span(values, rows.size() * width) *= equal_;
  } else if (const ConstSpan weights(samples_.weight + rows.begin, rows.size()); width == 1) {
    Span(values, rows.size()) *= weights;
  } else {
    RowMatrix::Map(values, rows.size(), width).array().colwise() *= weights;
  }
}

void LinearObjective::add_offsets(Range rows, double* predictions) const {
  if (samples_.offset == nullptr) return;
  const Index count = rows.size() * outputs();
  Span(predictions, count) += ConstSpan(samples_.offset + rows.begin * outputs(), count);
}

double LinearObjective::score(Range rows, const double* predictions, double* slopes) const {
  thread_local Vector storage;
  if (storage.size() < rows.size()) storage.resize(rows.size());
  auto values = storage.head(rows.size());
  loss_->evaluate({rows.size(), samples_.target + rows.begin, predictions}, values.data(), slopes);
  weigh(rows, outputs(), slopes);
  weigh(rows, 1, values.data());
  return values.sum();
}

Vector LinearObjective::predictions(const Vector& x) {
  Vector result = design_.multiply(x, outputs());
  add_offsets({0, samples()}, result.data());
  return result;
}

bool LinearObjective::cross_near_kinks(double gap, Vector& predictions) const {
  bool has_crossed = false;
  for (Index i = 0; i < samples(); ++i) {
    const double move = loss_->to_kink(samples_.target[i], predictions[i]);
    if (!(0.5 * weight(i) * square(move) <= gap)) continue;
    double curvature = 0;
    loss_->curvature({1, samples_.target + i, &predictions[i]}, &curvature);
    if (curvature == 0) continue;
    predictions[i] += 2 * move;
    has_crossed = true;
  }
  return has_crossed;
}

Vector LinearObjective::safe_curvatures(const Vector& predictions) const {
  Vector result(samples());
  const auto visitor = [&](Range rows, double* slopes) {
    const Block block{rows.size(), samples_.target + rows.begin,
                      &predictions[rows.begin * outputs()]};
    loss_->sample_block(block, slopes, &result[rows.begin]);
    weigh(rows, 1, &result[rows.begin]);
    return Sums(0, 0);
  };
  design_.sweep(nullptr, outputs(), visitor, nullptr);
  return result;
}

double LinearObjective::curvature_at_constant(const Vector& intercepts) const {
  Vector constant(samples() * outputs());
  for (Index k = 0; k < outputs(); ++k) as_table(constant, outputs()).col(k).fill(intercepts[k]);
  add_offsets({0, samples()}, constant.data());
  return safe_curvatures(constant).sum();
}

const ColumnMoments& LinearObjective::moments() {
  if (!moments_) {
    moments_ = column_moments(design_, weights());
    ++passes;
  }
  return *moments_;
}

Range LinearObjective::eliminated_features() {
  if (!eliminated_) eliminated_ = eliminable_features(design_);
  return *eliminated_;
}

const Kernel& LinearObjective::kernel() {
  if (!kernel_ || !(kernel_->l2 / kernel_->l2[0]).isApprox(l2() / l2()[0]))
    kernel_ = std::make_unique<Kernel>(Kernel::of(*this, design_));
  return *kernel_;
}

HessianBuilder& LinearObjective::builder(Index output) { return builders_[output]; }

}  // namespace sgfast
