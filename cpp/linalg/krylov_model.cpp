#include "linalg/krylov_model.hpp"

#include <cmath>

namespace sgfast {

void KrylovModel::reset(const Vector& gradient, Map multiply, Map precondition) {
  multiply_ = std::move(multiply);
  precondition_ = std::move(precondition);
  diagonal_.clear();
  if (basis_.empty()) basis_.emplace_back();
  basis_[0] = gradient;
  precondition_(gradient, next_);
  couplings_.assign(1, std::sqrt(gradient.dot(next_)));
}

bool KrylovModel::extend() {
  const Index k = dimension();
  const double coupling = couplings_.back();
  if (!(coupling > 0 && coupling < kInfinity)) return false;
  if (std::ssize(basis_) == k + 1) basis_.emplace_back();
  basis_[k] *= 1 / coupling;
  next_ *= 1 / coupling;
  Vector& image = basis_[k + 1];
  multiply_(next_, image);
  if (k > 0) image -= coupling * basis_[k - 1];
  double curvature = next_.dot(image);
  if (!std::isfinite(curvature)) {  // Treat it as flat, and leave the rest to the regulariser.
    curvature = 0;
    image.setZero();
  }
  image -= curvature * basis_[k];
  precondition_(image, next_);
  diagonal_.push_back(curvature);
  couplings_.push_back(std::sqrt(std::max(image.dot(next_), 0.0)));
  return true;
}

double KrylovModel::largest_curvature() const {
  double largest = 0;
  for (Index k = 0; k < dimension(); ++k) {
    const double above = k > 0 ? couplings_[k] : 0;
    largest = std::max(largest, above + std::abs(diagonal_[k]) + couplings_[k + 1]);
  }
  return largest;
}

// Newton's method on 1 / |y| - 1 / length as a function of the shift, kept within a bracket.
KrylovModel::Solution KrylovModel::solve(Length length) const {
  constexpr int kMostIterations = 100;
  constexpr double kAccuracy = 1e-2;
  Vector pivots;
  double low = 0;
  double high = 1.01 * largest_curvature() + (length.fixed > 0
                                                  ? gradient_size() / length.fixed
                                                  : std::sqrt(gradient_size() / length.per_shift));
  double shift = length.fixed > 0 ? 0 : high;
  for (int iteration = 0; iteration < kMostIterations && low < (1 - 1e-14) * high; ++iteration) {
    double proposal = 0;
    if (factor(shift, pivots)) {
      Solution found = solution(shift, pivots);
      const double size = found.y.norm();
      const double wanted = length.fixed + length.per_shift * shift;
      if (std::abs(size - wanted) <= kAccuracy * wanted || (shift == 0 && size < wanted)) {
        return found;
      }
      (size < wanted ? high : low) = shift;
      const Vector unit = found.y / size;
      const double shrinkage = unit.dot(substitute(pivots, unit));
      proposal = shift + (size - wanted) / (shrinkage * wanted + length.per_shift * size / wanted);
      // Where the shift hardly changes the step, the cubic's equation can be read off.
      if (length.fixed == 0 && shrinkage * shift < 0.5) proposal = size / length.per_shift;
    } else {
      low = shift;
    }
    const double middle = low > 0 ? std::sqrt(low) * std::sqrt(high) : 1e-2 * high;
    shift = low < proposal && proposal < high ? proposal : middle;
  }
  return solve_shifted(high).value_or(Solution{Vector::Zero(dimension())});
}

std::optional<KrylovModel::Solution> KrylovModel::solve_shifted(double shift) const {
  Vector pivots;
  if (!factor(shift, pivots)) return std::nullopt;
  return solution(shift, pivots);
}

void KrylovModel::expand(const Vector& y, Vector& step) {
  scratch_ = y[0] * basis_[0];
  for (Index k = 1; k < y.size(); ++k) scratch_ += y[k] * basis_[k];
  precondition_(scratch_, step);
}

// T + shift I = L diag(pivots) L', for a unit bidiagonal L.
bool KrylovModel::factor(double shift, Vector& pivots) const {
  pivots.resize(dimension());
  for (Index k = 0; k < dimension(); ++k) {
    pivots[k] = diagonal_[k] + shift - (k > 0 ? couplings_[k] / pivots[k - 1] * couplings_[k] : 0);
    if (!(pivots[k] > 0)) return false;
  }
  return true;
}

Vector KrylovModel::substitute(const Vector& pivots, Vector x) const {
  const Index last = dimension() - 1;
  for (Index k = 1; k <= last; ++k) x[k] -= couplings_[k] / pivots[k - 1] * x[k - 1];
  x[last] /= pivots[last];
  for (Index k = last - 1; k >= 0; --k) x[k] = (x[k] - couplings_[k + 1] * x[k + 1]) / pivots[k];
  return x;
}

KrylovModel::Solution KrylovModel::solution(double shift, const Vector& pivots) const {
  Solution found{substitute(pivots, -gradient_size() * Vector::Unit(dimension(), 0)), shift};
  found.slope = gradient_size() * found.y[0];
  found.bend = -found.slope - shift * found.y.squaredNorm();
  found.residual = couplings_.back() * std::abs(found.y[dimension() - 1]) / gradient_size();
  return found;
}

}  // namespace sgfast
