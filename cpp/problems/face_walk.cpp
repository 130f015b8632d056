#include "problems/face_walk.hpp"

#include <algorithm>

namespace sgfast {

FaceWalk::FaceWalk(const QuadraticModel::Face& face)
    : step(Vector::Zero(face.slopes.size())),
      face_(face),
      signs_(face.position.cwiseSign()),
      slopes_(face.slopes) {}

bool FaceWalk::follow(const Vector& leg) {
  // After them each leg stops at its first kink, so the walk ends.
  constexpr int kMostLooseLegs = 30;
  std::vector<std::pair<double, Index>> kinks;
  for (Index j = 0; j < step.size(); ++j) {
    if (!(signs_[j] * leg[j] < 0)) continue;
    const double reach = std::max(-(face_.position[j] + step[j]) / leg[j], 0.0);
    if (reach < 1) kinks.emplace_back(reach, j);
  }
  std::ranges::sort(kinks);

  const double fall = -slopes_.dot(leg);  // Also the curvature along the leg.
  const bool may_cross = loose_legs_ < kMostLooseLegs && fall > 0;
  double fraction = 1;
  std::size_t crossed = 0;
  blocker_ = -1;
  for (; crossed < kinks.size() && kinks[crossed].first < fraction; ++crossed) {
    const auto [reach, j] = kinks[crossed];
    fraction -= 2 * face_.l1[j] * std::abs(leg[j]) / fall;
    if (may_cross && fraction > reach) continue;
    std::tie(fraction, blocker_) = kinks[crossed];
    break;
  }

  step += fraction * leg;
  slopes_ *= 1 - fraction;
  gain += fall * fraction * (1 - fraction / 2);
  for (const auto [reach, j] : std::span(kinks).first(crossed)) {
    signs_[j] = -signs_[j];
    slopes_[j] += 2 * face_.l1[j] * signs_[j];
    gain -= 2 * face_.l1[j] * std::abs(leg[j]) * (fraction - reach);
  }
  if (blocker_ >= 0) step[blocker_] = -face_.position[blocker_];
  loose_legs_ += static_cast<int>(blocker_ < 0);
  return kinks.empty();
}

}  // namespace sgfast
