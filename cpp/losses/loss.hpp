// A loss sees predictions and targets, never a matrix.
#pragma once

#include <memory>

#include "base/types.hpp"

namespace sgfast {

// Rows that each have one target and Loss::outputs() adjacent predictions. There are at most
// kBlockRows of them, unless the loss is interpreted.
struct Block {
  Index rows;
  const double* target;
  const double* prediction;
};

class Loss {
 public:
  virtual ~Loss() = default;

  virtual Index outputs() const { return 1; }

  // Writes one value a row, and one slope a prediction.
  virtual void evaluate(Block block, double* value, double* slope) const = 0;

  // Writes one second derivative a prediction. A loss with several outputs writes the p of its
  // Hessian diag(p) - p p'.
  virtual void curvature(Block block, double* curvature) const = 0;

  // One row's slopes, for per-sample loops. Returns a safe curvature: a Newton step that divides by
  // it does not overshoot this row's own minimum.
  virtual double sample(double target, const double* prediction, double* slope) const = 0;

  // The slopes, shortened so that moving the predictions by `reach` times them does not overshoot.
  virtual void guarded_sample(double target, const double* prediction, double reach,
                              double* slope) const {
    const double overshoot = std::max(1.0, reach * sample(target, prediction, slope));
    for (Index k = 0, width = outputs(); k < width; ++k) slope[k] /= overshoot;
  }

  // `sample` for a block of any length. `slope` must not be the block's predictions.
  virtual void sample_block(Block block, double* slope, double* safe_curvature) const {
    for (Index i = 0, width = outputs(); i < block.rows; ++i) {
      safe_curvature[i] = sample(block.target[i], block.prediction + i * width, slope + i * width);
    }
  }

  // Whether the curvature drops to 0 at once somewhere. If so, for a row that has curvature, the
  // change of its prediction that reaches the nearest such kink.
  virtual bool has_kinks() const { return false; }
  virtual double to_kink(double /*target*/, double /*prediction*/) const { return kInfinity; }

  // Whether a call runs Python, so that calls should be few and all from the caller's thread.
  virtual bool is_interpreted() const { return false; }
  // Whether the curvature vanishes on badly fitted rows, so that Newton steps start out damped.
  virtual bool has_linear_tails() const { return false; }
  // Whether the curvature falls by about a factor of e for each unit of prediction, on either side.
  virtual bool saturates() const { return false; }
  virtual bool is_quadratic() const { return false; }
};

// A loss with a dual. A row's dual variables tend to minus its slopes.
class DualLoss : public Loss {
 public:
  // Raises the dual objective by changing one row's variables, given that a unit change moves the
  // row's predictions by `leverage`. Writes the change, and returns roughly the row's gap before
  // it.
  virtual double dual_step(double target, const double* prediction, double leverage,
                           const double* dual, double* change) const = 0;

  // loss(prediction) + conjugate(-dual) + dual . prediction, which is never negative.
  virtual double fenchel_gap(double target, const double* prediction, const double* dual) const = 0;
};

std::shared_ptr<Loss> squared_loss();
std::shared_ptr<Loss> huber_loss(double delta);
std::shared_ptr<Loss> logistic_loss();  // Targets in [0, 1].
std::shared_ptr<Loss> softmax_loss(Index classes);
std::shared_ptr<Loss> tweedie_loss(double power);  // Poisson is power 1, and gamma power 2.
std::shared_ptr<Loss> hinge_loss();                // Targets -1 and +1.
std::shared_ptr<Loss> squared_hinge_loss();

}  // namespace sgfast
