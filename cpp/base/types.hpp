// The vocabulary that every layer shares.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <limits>
#include <span>
#include <utility>
#include <vector>

namespace sgfast {

using Index = Eigen::Index;
using Indices = std::vector<Index>;
using IndexSpan = std::span<const Index>;
using Vector = Eigen::VectorXd;
using VectorView = Eigen::Ref<const Vector>;  // Python can pass one without a copy.
using Matrix = Eigen::MatrixXd;
using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Span = Eigen::Map<Eigen::ArrayXd>;
using ConstSpan = Eigen::Map<const Eigen::ArrayXd>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

// Batch passes hand rows to a loss in blocks of at most this many, so that scratch fits the stack.
constexpr Index kBlockRows = 256;
using BlockArray = Eigen::Array<double, Eigen::Dynamic, 1, Eigen::ColMajor, kBlockRows, 1>;

struct Range {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
  bool operator==(const Range&) const = default;
  bool contains(Index i) const { return begin <= i && i < end; }
};

// A flat vector seen as a table with `outputs` adjacent entries in each row.
inline Eigen::Map<RowMatrix> as_table(Vector& flat, Index outputs) {
  return {flat.data(), flat.size() / outputs, outputs};
}
inline Eigen::Map<const RowMatrix> as_table(const Vector& flat, Index outputs) {
  return {flat.data(), flat.size() / outputs, outputs};
}

constexpr double square(double x) { return x * x; }

// The proximal step of threshold * |x|.
constexpr double soft_threshold(double x, double threshold) {
  return x - std::min(std::max(x, -threshold), threshold);
}

}  // namespace sgfast
