// Softmax's Hessian as a sum over rows and pairs of classes. In a row, classes k and l repel each
// other with the weight p_k p_l, and a class's own block is the sum of its repulsions. Unlike
// diag(p) - p p', that cancels nothing. And few pairs matter in any one row, so a sample is short.
#pragma once

#include "problems/linear_curvature.hpp"

namespace sgfast {

// What the two Gram matrices below cost, in multiply-adds on scattered memory, among `count`
// coordinates of which a row meets `length`.
struct PairCosts {
  PairCosts(const Design& design, Index classes, Index count, double length);

  double exact;
  double sampled;
};

// Among some `coordinates` of a frame, in the order given. Those of any one class must increase.
Matrix class_pairs_gram(LinearObjective& objective, const LinearCurvature& curvature,
                        const Frame& frame, const Indices& coordinates);
Matrix sampled_class_pairs_gram(LinearObjective& objective, const LinearCurvature& curvature,
                                const Frame& frame, const Indices& coordinates, bool is_single);

}  // namespace sgfast
