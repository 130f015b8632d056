#include <numeric>

#include "problems/column_model.hpp"

namespace sgfast {
namespace {

// Writes roots * column / unit where the roots are positive, and adds the squares of the other rows
// to `faint`. Single precision is ample for a model, whose gradient stays exact.
SparseRow<float, std::uint32_t> weighted_copy(StoredColumn column, const Vector& roots, double unit,
                                              std::uint32_t* rows, float* values, double& faint) {
  const double scale = unit > 0 ? 1 / unit : 0;
  Index count = 0;
  double left_out = 0;
  for (Index n = 0; n < column.size; ++n) {
    const double root = roots[column.column(n)];
    rows[count] = column.columns[n];
    values[count] = static_cast<float>(scale * root * column.value(n));
    count += static_cast<Index>(root > 0);
    left_out += square(std::min(root, 0.0) * column.value(n));
  }
  faint += left_out;
  return {values, rows, count};
}

// It visits compact copies of the columns of sqrt(D) A, and centres each without
// filling it in. The state is p, then sqrt(D) A p, and last the sum of D A p.
class CentredColumns final : public ColumnModel {
 public:
  CentredColumns(LinearObjective& objective, ColumnCache& cache, const Indices& features,
                 const Vector& weights)
      : ColumnModel(objective, cache, features,
                    features.size() + objective.intercept() + weights.size() + 1),
        copies_(features.size()) {
    const double trace = trace_of(weights);
    const Vector roots =
        (weights.array() > trace).select(weights.cwiseSqrt(), -weights.cwiseSqrt());
    const double top = std::max(roots.maxCoeff(), 0.0);
    total_ = weights.sum() + trace * rows_;
    diagonal.setConstant(total_);
    Indices starts(features.size() + 1);
    std::partial_sum(lengths_.begin(), lengths_.begin() + std::ssize(features), starts.begin() + 1);
    const ColumnCache::Room room = cache.room(starts.back());
    share_out(std::ssize(features), std::identity(), [&](int, Index j) {
      const ConstSpan plain(columns_[j].values, columns_[j].size);
      Copy& copy = copies_[j];
      copy.unit = top * plain.matrix().norm();
      copy.entries = weighted_copy(columns_[j], roots, copy.unit, room.rows + starts[j],
                                   room.values + starts[j], copy.trace);
      lengths_[j] = copy.entries.size;
      const auto values = Eigen::ArrayXf::Map(copy.entries.values, copy.entries.size);
      const double squares = square(copy.unit) * values.cast<double>().square().sum();
      if (objective.intercept()) copy.mean = copy.times(roots.data(), rows_) / total_;
      copy.trace += kTrace * squares;
      // A trace on every row would let one huge entry pin the coordinate.
      if (squares == 0 && (plain != 0).any())
        copy.trace += trace * (plain != 0).select(plain.square(), kInfinity).minCoeff();
      diagonal[j] = std::max(squares - total_ * square(copy.mean), 0.0) + copy.trace;
      frame.shift[j] += copy.mean;
    });
  }

 private:
  struct Copy {
    SparseRow<float, std::uint32_t> entries{};
    double unit = 0;
    double mean = 0;
    double trace = 0;  // Added to the diagonal.

    double times(const double* vector, Index rows) const {
      return unit * with_entries(entries, rows, [&](auto stored) { return dot(stored, vector); });
    }
  };

  double read(Index j, const Vector& state) const override {
    if (j == std::ssize(copies_)) return total_ * state[j];
    const Copy& copy = copies_[j];
    const double* const moves = state.data() + diagonal.size();
    return copy.times(moves, rows_) - copy.mean * moves[rows_] + copy.trace * state[j];
  }

  void write(Index j, double amount, Vector& state) const override {
    state[j] += amount;
    if (j == std::ssize(copies_)) return;
    const Copy& copy = copies_[j];
    double* const moves = state.data() + diagonal.size();
    const double scaled = amount * copy.unit;
    with_entries(copy.entries, rows_, [&](auto entries) { add_outer(entries, &scaled, 1, moves); });
    moves[rows_] += amount * copy.mean * total_;
  }

  std::vector<Copy> copies_;
  double total_ = 0;
};

}  // namespace

std::unique_ptr<QuadraticModel> centred_columns(LinearObjective& objective,
                                                const LinearCurvature& curvature,
                                                const Indices& features, double damping,
                                                ColumnCache& cache) {
  return std::make_unique<CentredColumns>(objective, cache, features,
                                          curvature.row_weights(0, damping));
}

}  // namespace sgfast
