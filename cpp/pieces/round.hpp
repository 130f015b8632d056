// A round puts one question to every piece of the data, and adds up their replies. It is all that a
// model whose rows are elsewhere can do, and it is what a fit pays for.
#pragma once

#include <functional>

#include "pieces/centred_sums.hpp"
#include "problems/linear_objective.hpp"

namespace sgfast {

// Which second moments to sum, with each row weighted by its curvature.
struct HessianPlan {
  enum class Form : std::uint8_t {
    kNone,
    kDiagonal,  // The columns' moments alone.
    kBlocks,    // A Gram matrix for each output.
    kCoupled,   // One matrix among all the outputs.
  };

  Form form = Form::kNone;
  Indices features;
  double damping = 0;
  bool single_precision = false;
  double fraction = 1;  // Of the rows, drawn by their curvature, that enter a block's Gram matrix.
  Range eliminated;     // Further features, as in a Frame.

  bool operator==(const HessianPlan&) const = default;
};

// H is the loss's Hessian at x + step * direction, and `anchor` an earlier x.
struct Question {
  enum class Topic : std::uint8_t {
    kEvaluate,  // Value, slope and gradient; `hessian`; the drift since `anchor`, if there is one.
    kHessian,   // `hessian` alone.
    kMatrix,    // H as it stands.
    kProduct,   // H probe.
    kEnergy,    // probe' H probe, with the weights of `hessian`, as a sum of squares.
    kImages,    // image_products of `directions`, in the frame of `hessian` and the shift `probe`.
    kLost,      // With L the curvature lost since `anchor`: L probe, or draws of covariance L.
  };

  Topic topic = Topic::kEvaluate;
  Vector x;
  Vector direction;  // Empty for x itself.
  double step = 0;
  Vector anchor;
  double gap = 0;  // If positive, rows that it could take across a kink count as lost.
  Vector probe;
  Matrix directions;
  HessianPlan hessian;
};

struct Reply {
  enum Scalar : std::uint8_t { kValue, kRise, kSlope, kChange, kCurvature, kScalars };

  // kRise is the value less that at x. Both come from the same rounded predictions, so it keeps its
  // digits where they are sums of large terms.
  Vector scalars = Vector::Zero(kScalars);
  Vector vector;
  std::vector<CentredSums> sums;

  // Spoils `other`.
  void add(Reply& other, const Indices& features, bool intercept);
};

// One piece's share. The weights of all the pieces together sum to 1, and none has a penalty.
Reply reply_to(const Question& question, LinearObjective& piece);

using Round = std::function<Reply(const Question&)>;

}  // namespace sgfast
