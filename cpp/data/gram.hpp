// Weighted Gram matrices A' diag(weights) A, for weights that are not negative.
#pragma once

#include "data/targets.hpp"

namespace sgfast {

// The columns of A: some features, each less its shift, and then the design's intercept.
struct Frame {
  Indices features;  // Increasing.
  Vector shift;      // One a feature. In a sparse design, 0 unless every row stores the feature.
  Range eliminated;  // Further features, of which no row stores two. Sparse designs only.
};

struct Gram {
  Matrix core;      // Among the frame's columns, in the lower triangle.
  Matrix border;    // Between the frame's columns (down) and the eliminated features (across).
  Vector diagonal;  // Of the eliminated features.
};

Gram gram(const Design& design, const VectorView& weights, const Frame& frame);

// Copies the lower triangle to the upper.
void mirror_lower(Eigen::Ref<Matrix> matrix);

// The lower triangle of the sum of each column's product with its transpose.
Matrix outer_products(const Matrix& columns);

// Up to this many columns, single precision gains nothing.
constexpr Index kNarrowGram = 40;

// The core alone, twice as fast and good to about seven digits, for a dense design. `sizes` holds
// roughly the diagonal of the result, which keeps the products within range.
Matrix single_precision_gram(const Design& design, const VectorView& weights, const Frame& frame,
                             const Vector& sizes);

// A' diag(weights) A whole, for all the features and an intercept, and below it a row of
// t' diag(weights) A for each column t of `targets`. The features and then the targets are taken
// less their entries of `origin`. It reads a dense design once.
Matrix scatter(const Design& design, const VectorView& weights, const Vector& origin,
               const Targets& targets);

// Among the rows instead: the lower triangle of Z diag(weights) Z', where Z is X less its `shift`.
Matrix row_gram(const Design& design, const Vector& shift, const Vector& weights);

// Each task sums into a matrix of its own `entries`, so their number is also limited by memory.
int gram_tasks(const Design& design, double work, double entries);

}  // namespace sgfast
