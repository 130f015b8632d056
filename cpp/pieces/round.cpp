#include "pieces/round.hpp"

#include "base/parallel.hpp"
#include "data/images.hpp"
#include "problems/hessian_builder.hpp"
#include "problems/linear_curvature.hpp"

namespace sgfast {
namespace {

// The size of each prediction's weighted curvature.
Vector curvature_sizes(const LinearCurvature& curvature, const LinearObjective& piece) {
  Vector sizes(piece.samples() * piece.outputs());
  for (Index k = 0; k < piece.outputs(); ++k) {
    as_table(sizes, piece.outputs()).col(k) = curvature.row_weights(k, 0);
  }
  return sizes;
}

class Replier {
 public:
  Replier(const Question& question, LinearObjective& piece)
      : question_(question),
        plan_(question.hessian),
        piece_(piece),
        design_(piece.design()),
        base_(piece.predictions(question.x)),
        predictions_(base_) {}

  Reply reply() {
    using enum Question::Topic;
    if (question_.topic == kEvaluate) {
      evaluate();
      if (question_.anchor.size() == 0 && plan_.form == HessianPlan::Form::kNone) return reply_;
    } else if (question_.direction.size() > 0) {
      predictions_ += question_.step * design_.multiply(question_.direction, piece_.outputs());
    }
    if (question_.gap > 0) piece_.cross_near_kinks(question_.gap, predictions_);
    LinearCurvature curvature(piece_, predictions_);
    switch (question_.topic) {
      case kEvaluate:
        if (question_.anchor.size() > 0) measure_drift(curvature);
        [[fallthrough]];
      case kHessian:
        sum_hessian(curvature);
        break;
      case kMatrix:
        reply_.vector = curvature.matrix().reshaped();
        break;
      case kProduct:
        curvature.multiply(question_.probe, reply_.vector);
        break;
      case kEnergy:
        reply_.scalars[Reply::kCurvature] = curvature.row_weights(0, plan_.damping)
                                                .dot(design_.multiply(question_.probe).cwiseAbs2());
        break;
      case kImages:
        reply_.vector = image_products(design_, curvature.row_weights(0, plan_.damping),
                                       {plan_.features, question_.probe, {}}, question_.directions)
                            .reshaped();
        break;
      case kLost:
        sum_lost(curvature);
    }
    return std::move(reply_);
  }

 private:
  void evaluate() {
    const Index outputs = piece_.outputs();
    const bool moves = question_.direction.size() > 0;
    const auto visitor = [&](Range rows, double* values) {
      auto block = Vector::Map(values, rows.size() * outputs);
      auto predictions = predictions_.segment(rows.begin * outputs, block.size());
      if (!moves) return Sums(piece_.score(rows, predictions.data(), values), 0);
      const Vector rates = block;
      predictions += question_.step * rates;
      const double value = piece_.score(rows, predictions.data(), values);
      return Sums(value, block.dot(rates));
    };
    const Sums sums =
        design_.sweep(moves ? &question_.direction : nullptr, outputs, visitor, &reply_.vector);
    reply_.scalars[Reply::kValue] = sums[0];
    reply_.scalars[Reply::kSlope] = sums[1];
    if (!moves) return;
    const auto score_base = [&](Range rows, double* slopes) {
      return Sums(piece_.score(rows, base_.data() + rows.begin * outputs, slopes), 0);
    };
    reply_.scalars[Reply::kRise] =
        sums[0] - design_.sweep(nullptr, outputs, score_base, nullptr)[0];
  }

  LinearCurvature anchor_curvature() const {
    return {piece_, question_.anchor == question_.x ? base_ : piece_.predictions(question_.anchor)};
  }

  void measure_drift(const LinearCurvature& curvature) {
    const Vector now = curvature_sizes(curvature, piece_);
    const Vector then = curvature_sizes(anchor_curvature(), piece_);
    reply_.scalars[Reply::kChange] = (now - then).lpNorm<1>();
    reply_.scalars[Reply::kCurvature] = 0.5 * (now.sum() + then.sum());
  }

  void sum_hessian(const LinearCurvature& curvature) {
    using enum HessianPlan::Form;
    if (plan_.form == kNone) return;
    for (Index k = 0; k < (plan_.form == kBlocks ? piece_.outputs() : 1); ++k) {
      const Vector weights = plan_.form == kBlocks ? curvature.row_weights(k, plan_.damping)
                                                   : curvature.mean_row_weights(plan_.damping);
      CentredSums& sums = reply_.sums.emplace_back();
      sums.moments = column_moments(design_, weights);
      if (plan_.form == kDiagonal) return;
      const Frame frame = frame_of(piece_, sums.moments, plan_.features, plan_.eliminated);
      sums.shift = frame.shift;
      if (plan_.form == kCoupled) {
        sums.gram = curvature.coupled_gram(frame);
      } else if (plan_.fraction < 1) {
        const RowSample sample =
            draw_rows(weights, plan_.fraction * design_.rows(), piece_.random());
        sum_gram(design_.select(sample.rows), sample.reweigh(weights), frame, sums);
      } else {
        sum_gram(design_, weights, frame, sums);
      }
    }
  }

  void sum_gram(const Design& rows, const Vector& weights, const Frame& frame,
                CentredSums& sums) const {
    sums.is_single = plan_.single_precision && !rows.is_sparse();
    if (sums.is_single) {
      sums.gram = single_precision_gram(rows, weights, frame, gram_diagonal(sums.moments, frame));
      return;
    }
    Gram parts = gram(rows, weights, frame);
    sums.gram = std::move(parts.core);
    sums.border = std::move(parts.border);
  }

  Vector gram_diagonal(const ColumnMoments& moments, const Frame& frame) const {
    const Index chosen = frame.shift.size();
    Vector sizes = Vector::Constant(chosen + static_cast<Index>(piece_.intercept()), moments.total);
    sizes.head(chosen) = moments.spread(frame.features) +
                         moments.total * (moments.mean(frame.features) - frame.shift).cwiseAbs2();
    return sizes;
  }

  void sum_lost(const LinearCurvature& curvature) {
    const Index outputs = piece_.outputs();
    const LinearCurvature anchor = anchor_curvature();
    Vector lost(predictions_.size());
    for (Index k = 0; k < lost.size(); ++k) lost[k] = curvature.lost_since(anchor, k);
    reply_.scalars[Reply::kChange] = lost.sum();
    if (question_.probe.size() > 0) {
      const Vector moves = design_.multiply(question_.probe, outputs);
      reply_.vector = design_.multiply_transposed(lost.cwiseProduct(moves), outputs);
      return;
    }
    constexpr Index kDraws = 4;  // One draw is small by chance a few times in a hundred.
    reply_.vector.setZero(kDraws * piece_.size());
    for (Index draw = 0; draw < kDraws && !lost.isZero(0); ++draw) {
      const Vector noise = lost.cwiseSqrt().cwiseProduct(piece_.random().noise(lost.size()));
      reply_.vector.segment(draw * piece_.size(), piece_.size()) =
          design_.multiply_transposed(noise, outputs);
    }
  }

  const Question& question_;
  const HessianPlan& plan_;
  LinearObjective& piece_;
  const Design& design_;
  const Vector base_;  // The predictions at x.
  Vector predictions_;
  Reply reply_;
};

}  // namespace

void Reply::add(Reply& other, const Indices& features, bool intercept) {
  scalars += other.scalars;
  vector += other.vector;
  for (std::size_t k = 0; k < sums.size(); ++k) {
    sums[k].add(std::move(other.sums[k]), features, intercept);
  }
}

Reply reply_to(const Question& question, LinearObjective& piece) {
  return Replier(question, piece).reply();
}

}  // namespace sgfast
