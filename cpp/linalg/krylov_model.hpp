// The model g . p + p' H p / 2 on the Krylov space of g, built by the Lanczos process. There H is a
// tridiagonal T and the preconditioner's norm is the plain one, so a regularised minimum is cheap
// to find, whatever the signs of H's eigenvalues: y = -inverse(T + shift I) |g| e_1, with T + shift
// I positive definite.
#pragma once

#include <functional>
#include <optional>

#include "base/types.hpp"

namespace sgfast {

class KrylovModel {
 public:
  using Map = std::function<void(const Vector& argument, Vector& result)>;

  // The step's length must be fixed + per_shift * shift, or less if the shift is 0. A trust region
  // sets the first, and the cubic term |y|^3 / (3 per_shift) the second.
  struct Length {
    double fixed = 0;
    double per_shift = 0;
  };

  struct Solution {
    Vector y;
    double shift = 0;
    double slope = 0;     // g . p
    double bend = 0;      // p' H p
    double residual = 0;  // The size of (H + shift M) p + g, beside that of g.
  };

  // Starts afresh, keeping only memory. `precondition` applies inverse(M).
  void reset(const Vector& gradient, Map multiply, Map precondition);
  // Adds a dimension at the cost of one product. Returns false if there is none to add.
  bool extend();

  Index dimension() const { return std::ssize(diagonal_); }
  double gradient_size() const { return couplings_.front(); }
  double first_curvature() const { return diagonal_.front(); }
  double largest_curvature() const;

  Solution solve(Length length) const;
  // Nothing, unless T + shift I is positive definite.
  std::optional<Solution> solve_shifted(double shift) const;
  void expand(const Vector& y, Vector& step);

 private:
  bool factor(double shift, Vector& pivots) const;
  Vector substitute(const Vector& pivots, Vector x) const;
  Solution solution(double shift, const Vector& pivots) const;

  Map multiply_;
  Map precondition_;
  std::vector<double> diagonal_;
  std::vector<double> couplings_;  // |g|, T's subdiagonal, and the coupling to the next vector.
  std::vector<Vector> basis_;      // M times each Lanczos vector.
  Vector next_;                    // The next Lanczos vector, times its coupling.
  Vector scratch_;
};

}  // namespace sgfast
