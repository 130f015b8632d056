// What a solver may ask of a problem. Only `size` and `evaluate` are required: lines and curvatures
// have generic defaults, which a problem with structure improves on.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "linalg/line_search.hpp"
#include "problems/preconditioner.hpp"

namespace sgfast {

struct Point {
  Vector x;
  double value = 0;  // Of the smooth part, as is the gradient.
  Vector gradient;
  Vector predictions;  // The objective's own cache.
};

enum class Approximation : std::uint8_t {
  kNone,
  kDiagonal,
  kHeavyRows,
  kSampledFactor,
  kExactFactor,
  kKernelFactor
};

// The Hessian at one point.
class Curvature {
 public:
  explicit Curvature(Index size) : size_(size) {}
  virtual ~Curvature() = default;

  virtual void multiply(const Vector& v, Vector& result) = 0;
  virtual Matrix matrix();

  // `damping` in [0, 1] blends the Hessian towards a matrix whose steps do not overshoot.
  virtual PreconditionerPtr approximate(Approximation kind, double damping);

  // The relative change since an earlier curvature of the same objective.
  virtual double drift(const Curvature& /*earlier*/) const { return kInfinity; }
  // An estimate of the drift of that at `later` from this, if one is much quicker to find.
  virtual std::optional<double> sampled_drift(const Point& /*later*/) const { return {}; }
  // As Line::curvature_kept, at `point`, if the rows that `gap` could take across a kink went.
  virtual double kept_across_kinks(const Point& /*point*/, double /*gap*/,
                                   const Preconditioner& /*of_this*/) const {
    return 1;
  }

 protected:
  Index size_;
};

// The objective along from.x + step * direction. It refers to both, and must not outlive them.
class Line {
 public:
  virtual ~Line() = default;

  virtual Trial at(double step) = 0;
  // Fills `to` with the point at `step`. Call it once, after `at`.
  virtual void move(double step, Point& to) = 0;

  // The fraction of `anchor` that the Hessian at `step` keeps, in the direction where it keeps
  // least. A Newton decrement measures the gap only where this stays well above 0.
  virtual double curvature_kept(double /*step*/, const Curvature& /*anchor*/,
                                const Preconditioner& /*of_anchor*/) {
    return 1;
  }
};

class Objective {
 public:
  virtual ~Objective() = default;

  virtual Index size() const = 0;
  // Fills in the rest of `point` from point.x.
  virtual void evaluate(Point& point) = 0;

  virtual std::unique_ptr<Line> line(const Point& from, const Vector& direction);
  // Its products may use a fresh random `fraction` of the samples.
  virtual std::shared_ptr<Curvature> curvature(const Point& point, double fraction);
  virtual double initial_damping() const { return 0; }

  // For stochastic methods: the number of samples, and the gradient of the mean over some.
  virtual Index samples() const { return 1; }
  virtual void batch_gradient(const Vector& x, IndexSpan rows, Vector& gradient);
  // A curvature of the latest batch along `direction` under which a step is safe; 0 if unknown.
  virtual double batch_curvature(IndexSpan /*rows*/, const Vector& /*direction*/) { return 0; }

  double passes = 0;  // Over the data, so far.
};

}  // namespace sgfast
