#pragma once

#include <functional>
#include <optional>

namespace sgfast {

// A function of one variable, and its derivative, at `step`.
struct Trial {
  double step;
  double value;
  double slope;
};

// Looks for a step that lowers the value and shrinks the slope to `accuracy` times that at `start`.
// Failing that it returns the best step seen, or nothing if none was lower. Where values differ by
// rounding alone it trusts the slopes, and it steps back from anything that is not finite.
std::optional<Trial> search_line(const std::function<Trial(double)>& at, Trial start,
                                 double first_step, double accuracy);

}  // namespace sgfast
