#include "problems/hessian_guess.hpp"

#include "problems/hessian_builder.hpp"
#include "problems/implicit_model.hpp"

namespace sgfast {
namespace {

// G = diag(sizes) + m m', where m holds the columns' means unless an intercept absorbs those.
class IndependentColumns final : public HessianGuess {
 public:
  IndependentColumns(const ColumnMoments& moments, Index columns)
      : sizes_(Vector::Constant(columns, moments.total)), means_(Vector::Zero(columns)) {
    const bool intercept = columns > moments.mean.size();
    shift = moments.mean * intercept;
    sizes_.head(shift.size()) = moments.spread;
    if (!intercept) means_ = std::sqrt(moments.total) * moments.mean;
    diagonal = sizes_ + means_.cwiseAbs2();
  }

  void reset() override {
    step_.setZero(sizes_.size());
    load_ = 0;
  }
  double product(Index j) const override { return sizes_[j] * step_[j] + means_[j] * load_; }
  void move(Index j, double amount) override {
    step_[j] += amount;
    load_ += amount * means_[j];
  }

  Vector times(const Vector& v) const override {
    return sizes_.cwiseProduct(v) + means_.dot(v) * means_;
  }

 private:
  Vector sizes_;
  Vector means_;
  Vector step_;
  double load_ = 0;
};

// A column's block is diag(a) - a a' / sum(a), which ignores a move that all its classes share.
class IndependentBlocks final : public HessianGuess {
 public:
  // `wanted` is the diagonal, with a column for each class.
  IndependentBlocks(const Vector& means, const RowMatrix& wanted)
      : classes_(wanted.cols()), sizes_(wanted.size()), shares_(Vector::Zero(wanted.size())) {
    constexpr double kLargestShare = 0.9;
    auto sizes = as_table(sizes_, classes_).array();
    auto shares = as_table(shares_, classes_).array();
    for (int round = 0; round < 3; ++round) {
      sizes = wanted.array() / (1 - shares.min(kLargestShare));
      shares = sizes.colwise() / sizes.rowwise().sum().max(1e-300).eval();
    }
    shift = means;
    diagonal = sizes_.array() * (1 - shares_.array());
  }

  void reset() override {
    step_.setZero(sizes_.size());
    shared_.setZero(sizes_.size() / classes_);
  }
  double product(Index j) const override { return sizes_[j] * (step_[j] - shared_[j / classes_]); }
  void move(Index j, double amount) override {
    step_[j] += amount;
    shared_[j / classes_] += amount * shares_[j];
  }

  Vector times(const Vector& v) const override {
    Vector centred = v;
    as_table(centred, classes_).colwise() -=
        as_table(v, classes_).cwiseProduct(as_table(shares_, classes_)).rowwise().sum();
    return sizes_.cwiseProduct(centred);
  }

 private:
  Index classes_;
  Vector sizes_;   // a
  Vector shares_;  // a / sum(a)
  Vector step_;
  Vector shared_;  // Each column's mean step, under its shares.
};

// G is the Kronecker product of a matrix among the columns and one among the classes.
class SharedOverlaps final : public HessianGuess {
 public:
  SharedOverlaps(CentredHessian columns, Matrix classes)
      : columns_(take_loss_matrix(columns)), classes_(std::move(classes)) {
    shift = columns.factor->frame.shift;
    diagonal = (classes_.diagonal() * columns_.diagonal().transpose()).reshaped();
  }

  void reset() override { products_.setZero(columns_.rows(), classes_.rows()); }
  double product(Index j) const override {
    return products_.row(j / classes_.rows()).dot(classes_.col(j % classes_.rows()));
  }
  void move(Index j, double amount) override {
    products_.col(j % classes_.rows()) += amount * columns_.col(j / classes_.rows());
  }

  Vector times(const Vector& v) const override {
    return (classes_ * v.reshaped(classes_.rows(), Eigen::AutoSize) * columns_).reshaped();
  }

 private:
  Matrix columns_;
  Matrix classes_;
  Matrix products_;  // Of `columns_` with each class's step.
};

}  // namespace

std::unique_ptr<HessianGuess> independent_columns(LinearObjective& objective,
                                                  const LinearCurvature& curvature,
                                                  double damping) {
  const Design& design = objective.design();
  const ColumnMoments all = column_moments(design, with_trace(curvature.mean_row_weights(damping)));
  if (objective.outputs() == 1) return std::make_unique<IndependentColumns>(all, design.columns());
  RowMatrix sizes(design.columns(), objective.outputs());
  for (Index k = 0; k < sizes.cols(); ++k) {
    const ColumnMoments own = column_moments(design, with_trace(curvature.row_weights(k, damping)));
    sizes.col(k).setConstant(own.total).head(design.features()) = own.squares_about(all.mean);
  }
  return std::make_unique<IndependentBlocks>(all.mean, sizes);
}

std::unique_ptr<HessianGuess> shared_overlaps(LinearObjective& objective,
                                              const LinearCurvature& curvature, double damping) {
  const Vector weights = with_trace(curvature.mean_row_weights(damping));
  Matrix classes = -curvature.class_ties();
  classes.array() -= kTrace * weights.sum();
  classes.diagonal() -= classes.rowwise().sum().eval();
  return std::make_unique<SharedOverlaps>(
      objective.builder(0).sketch(weights, features_outside({}, objective.features())),
      classes / weights.sum());
}

}  // namespace sgfast
