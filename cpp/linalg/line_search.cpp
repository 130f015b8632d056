#include "linalg/line_search.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/types.hpp"

namespace sgfast {
namespace {

constexpr int kMostTrials = 60;
constexpr double kSufficientDecrease = 1e-4;
constexpr double kValueNoise = 1e-13;

double secant_root(Trial a, Trial b) {
  return a.step - a.slope * (b.step - a.step) / (b.slope - a.slope);
}

// The minimum of the cubic through both trials, as a fraction of the way from `low` to `high`.
double cubic_minimum(Trial low, Trial high) {
  const double width = high.step - low.step;
  const double rise = high.value - low.value;
  if (std::abs(rise) < 100 * kValueNoise * std::abs(low.value)) {
    return (secant_root(low, high) - low.step) / width;
  }
  const double bend = low.slope + high.slope - 3 * rise / width;
  const double root = std::sqrt(square(bend) - low.slope * high.slope);
  return 1 - (high.slope + root - bend) / (high.slope - low.slope + 2 * root);
}

// Repeated misses on one side square the reach, so a step wrong by any power of ten is soon mended.
double extrapolate(Trial earlier, Trial low, int misses) {
  const double reach = std::exp2(std::min(std::exp2(misses + 1), 64.0));
  const double root = low.slope > earlier.slope ? secant_root(earlier, low) : kInfinity;
  return std::clamp(root, (misses < 3 ? 1.1 : 2) * low.step, reach * low.step);
}

double interpolate(Trial low, Trial high, int misses) {
  const double fraction = cubic_minimum(low, high);
  if (low.step == 0) {
    const double reach = std::exp2(-std::min(std::exp2(misses), 64.0));
    const double least = 0.1 * reach;
    const double most = misses < 2 ? 0.9 : reach;
    return high.step * (std::isfinite(fraction) ? std::clamp(fraction, least, most) : 0.5 * reach);
  }
  if (high.step > 100 * low.step) return std::sqrt(low.step) * std::sqrt(high.step);
  const bool trusted = std::isfinite(fraction) && misses < 2;
  return std::lerp(low.step, high.step, trusted ? std::clamp(fraction, 0.05, 0.95) : 0.5);
}

}  // namespace

std::optional<Trial> search_line(const std::function<Trial(double)>& at, Trial start,
                                 double first_step, double accuracy) {
  if (!(start.slope < 0)) return std::nullopt;
  const double noise = kValueNoise * std::abs(start.value);
  Trial low = start;  // The minimum lies between low and high.
  Trial high{kInfinity, kInfinity, kInfinity};
  double step = first_step;
  int misses = 0;  // How many trials in a row fell on the same side.
  bool was_short = false;
  for (int count = 0; count < kMostTrials; ++count) {
    const Trial trial = at(step);
    const bool lower =
        std::isfinite(trial.value) && std::isfinite(trial.slope) &&
        trial.value <=
            std::min(low.value, start.value + kSufficientDecrease * step * start.slope) + noise;
    if (lower && std::abs(trial.slope) <= -accuracy * start.slope) return trial;

    const bool is_short = lower && trial.slope < 0;
    misses = is_short == std::exchange(was_short, is_short) && count > 0 ? misses + 1 : 0;
    const Trial earlier = std::exchange(is_short ? low : high, trial);
    if (high.step - low.step <= 1e-9 * low.step) break;
    step =
        std::isinf(high.step) ? extrapolate(earlier, low, misses) : interpolate(low, high, misses);
    if (step == 0 || std::isinf(step)) break;
  }
  if (low.value < start.value) return low;
  return std::nullopt;
}

}  // namespace sgfast
