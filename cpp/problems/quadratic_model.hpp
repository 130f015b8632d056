// The loss's Hessian B among the columns of a frame, in the forms that coordinate descent can use.
// A model remembers the step p taken so far, through B p.
#pragma once

#include "problems/column_cache.hpp"
#include "problems/hessian_builder.hpp"
#include "problems/linear_curvature.hpp"

namespace sgfast {

class QuadraticModel {
 public:
  virtual ~QuadraticModel() = default;

  virtual void reset() = 0;                       // p <- 0
  virtual double product(Index j) const = 0;      // (B p)_j
  virtual void move(Index j, double amount) = 0;  // p_j += amount
  virtual void move_all(IndexSpan coordinates, const Vector& amounts) {
    for (Index n = 0; n < amounts.size(); ++n) move(coordinates[n], amounts[n]);
  }

  // Of reading and moving a coordinate, beside the others.
  virtual double cost(Index /*j*/) const { return 1; }

  // A step in the coordinates of `face` that lowers slopes . d + d' (B + diag(l2)) d / 2, plus
  // 2 l1 for each unit by which it carries a coordinate past 0 from its `position`.
  // The vectors have an entry for each of `face`.
  struct Face {
    Indices coordinates;
    Vector slopes;
    Vector l2;
    Vector l1;
    Vector position;                // 0 for a coordinate that may take either sign.
    double negligible = kInfinity;  // If finite, a gain below which the caller will stop.
  };
  virtual Vector solve_face(const Face& face) = 0;
  // What solve_face costs, in sweeps over the face, whose slopes and position need not be set.
  virtual double face_cost(const Face& face) const = 0;

  // A further `floor`, for the rounding of B on the latest face that was solved.
  virtual double face_floor() { return 1; }

  // Corrects B with what a step did to the true gradient of the loss, if B is only approximate.
  virtual void learn(const Vector& /*step*/, const Vector& /*gradient_change*/) {}

  Frame frame;
  Vector diagonal;   // Of B; 0 for a coordinate that changes no prediction.
  double floor = 1;  // The true Hessian is at least this times B.
  // The least share of the model's remaining decrease that one sweep is taken to gain.
  double sweep_share = 1;
  // Runs of this many coordinates are one feature's classes, and B ignores a move that they share.
  Index classes = 1;
  bool is_cheap_to_read = false;  // Whether `product` is a look-up.
  bool has_uneven_costs = false;  // Whether `cost` differs widely among coordinates.
  bool is_spent = false;          // Whether the next iteration needs a new one.
};

enum class ModelForm : std::uint8_t { kGram, kColumns, kSecant };

// Where proximal Newton gets its models, and what they cost there.
class ModelSource {
 public:
  virtual ~ModelSource() = default;

  // How many coordinates make a model that costs about as much as a gradient.
  virtual double cheap_features() const = 0;
  virtual bool prefers_gram(Index features) const = 0;
  // Whether a working set of this size may as well hold every feature.
  virtual bool prefers_all(Index chosen) const = 0;
  // With several outputs: whether to form a Gram matrix among just these entries of x.
  virtual bool prefers_entries(IndexSpan /*entries*/, bool /*may_sample*/) const { return false; }
  // Whether a secant model is worth a try when this many entries of x want to move, and this is
  // the support that would serve otherwise.
  virtual bool suits_secant(Index /*wanted*/, const Support& /*support*/) const { return false; }

  virtual std::unique_ptr<QuadraticModel> model(const Curvature& curvature, const Support& support,
                                                double damping, ModelForm form,
                                                bool may_sample) = 0;
  // See typical_shift.
  virtual Vector shift() = 0;
  // See complete_categories. Only models that are never formed as a matrix need them.
  virtual std::span<const Indices> categories() { return {}; }
};

// For rows held in memory.
std::unique_ptr<ModelSource> row_models(LinearObjective& objective);

// B as a matrix.
std::unique_ptr<QuadraticModel> gram_model(CentredHessian hessian);
// B as a matrix, perhaps from a sample of the rows.
std::unique_ptr<QuadraticModel> gram_model(LinearObjective& objective,
                                           const LinearCurvature& curvature, const Support& support,
                                           double damping, bool may_sample);

// B as the sums of a Gram with the objective's eliminated features, about this `shift`.
std::unique_ptr<QuadraticModel> bordered_model(LinearObjective& objective,
                                               const LinearCurvature& curvature,
                                               const Indices& features, double damping,
                                               const Vector& shift);

// B among all the features, learnt from gradients. Several outputs need an intercept.
std::unique_ptr<QuadraticModel> secant_model(LinearObjective& objective,
                                             const LinearCurvature& curvature, double damping);

// B through copies of the columns, for one output and for softmax.
std::unique_ptr<QuadraticModel> centred_columns(LinearObjective& objective,
                                                const LinearCurvature& curvature,
                                                const Indices& features, double damping,
                                                ColumnCache& cache);
std::unique_ptr<QuadraticModel> class_columns(LinearObjective& objective,
                                              const LinearCurvature& curvature,
                                              const Indices& features, ColumnCache& cache);

}  // namespace sgfast
