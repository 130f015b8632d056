#include "solvers/working_set.hpp"

#include <algorithm>

namespace sgfast {
namespace {

constexpr double kNearlyActive = 0.9;

// The support of some increasing entries of x, which is sorted by class as its matrix is built.
Support support_of(const Indices& entries, Index classes, bool intercept) {
  Support support;
  auto& [features, coordinates] = support;
  for (const Index entry : entries) {
    if (features.empty() || features.back() != entry / classes) features.push_back(entry / classes);
    coordinates.push_back((std::ssize(features) - 1) * classes + entry % classes);
  }
  for (Index k = 0; k < classes && intercept; ++k)
    coordinates.push_back(std::ssize(features) * classes + k);
  std::ranges::stable_sort(coordinates, {}, [=](Index j) { return j % classes; });
  return support;
}

}  // namespace

WorkingSet::WorkingSet(LinearForm& objective, ModelSource& source, const Vector& x0,
                       bool is_positive)
    : objective_(objective),
      source_(source),
      is_positive_(is_positive),
      shift_(Vector::Zero(objective.features())),
      span_(objective.outputs()) {
  // It would undo a warm start.
  if (!is_positive && x0.head(objective.features() * span_).isZero(0)) strength = kInfinity;
}

// On the entries of x, in order.
std::vector<WorkingSet::Pull> WorkingSet::pulls_above(const Point& point, double least) const {
  const Index outputs = objective_.outputs();
  const double* const l1 = objective_.l1().data();
  const double* const shift = shift_.data();
  const double* const x = point.x.data();
  const double* const gradient = point.gradient.data();
  const double* const last = gradient + point.x.size() - outputs;
  std::vector<Pull> pulls;
  for (Index j = 0, entry = 0, features = objective_.features(); j < features; ++j) {
    for (Index k = 0; k < outputs; ++k, ++entry) {
      // A large mean makes a gradient swing with the intercept's, which the next step will cancel.
      const double slope = gradient[entry] - shift[j] * last[k];
      if (std::abs(slope) < least * l1[j] && x[entry] == 0) continue;
      const double size = x[entry] != 0 ? kInfinity : pull_of(point, j, slope);
      if (size > least) pulls.push_back({entry, size});
    }
  }
  return pulls;
}

// On a coefficient at 0.
double WorkingSet::pull_of(const Point& point, Index feature, double slope) const {
  const double l1 = objective_.l1()[feature];
  if (!is_positive_) return l1 > 0 ? std::abs(slope) / l1 : kInfinity;
  if (l1 > 0) return -slope / l1;
  // At a bare bound, a pull must only exceed its own rounding.
  const ColumnMoments& moments = objective_.moments();
  const double squares = moments.spread[feature] + square(moments.mean[feature]);
  return -slope / (1e-14 * std::sqrt(squares * point.value));
}

bool WorkingSet::covers(const Point& point) const {
  if (strength > 1) return false;
  auto member = members_.begin();
  return std::ranges::all_of(pulls_above(point, 1), [&](Pull pull) {
    member = std::find(member, members_.end(), pull.unit / span_);
    return member != members_.end();
  });
}

// The free units, and `growth` times as many others.
WorkingSet::Admission WorkingSet::admit(const std::vector<Pull>& pulls, double growth,
                                        Index least_room) const {
  constexpr double kShareOfPull = 0.3;  // Of the strongest that is left out.
  constexpr double kLeastStrength = 1.3;
  Admission admission;
  std::vector<Pull> candidates;
  for (const Pull pull : pulls) {
    if (pull.size == kInfinity) {
      admission.members.push_back(pull.unit);
    } else {
      candidates.push_back(pull);
    }
  }
  const Index room = std::max(static_cast<Index>(growth * admission.members.size()), least_room);
  if (room < std::ssize(candidates)) {
    std::ranges::nth_element(candidates, candidates.begin() + room, std::greater(), &Pull::size);
    const double fitting = std::min(kShareOfPull * candidates[room].size, strength / 2);
    if (fitting > kLeastStrength) admission.strength = fitting;
    candidates.resize(room);
  }
  for (const auto [unit, size] : candidates) {
    if (size > kNearlyActive * admission.strength) admission.members.push_back(unit);
  }
  if (admission.members.empty()) admission.members.push_back(0);
  std::ranges::sort(admission.members);
  return admission;
}

void WorkingSet::take(Admission admission, Index span) {
  const Index outputs = objective_.outputs();
  span_ = span;
  strength = admission.strength;
  members_ = std::move(admission.members);
  support = span == outputs ? Support{members_, {}}
                            : support_of(members_, outputs, objective_.intercept());
}

void WorkingSet::take_all() {
  take({features_outside({}, objective_.features())}, objective_.outputs());
}

void WorkingSet::choose(const Point& point, bool is_first, bool may_sample) {
  const Index outputs = objective_.outputs();
  if (!is_first) shift_ = source_.shift();
  const std::vector<Pull> on_entries = pulls_above(point, kNearlyActive);
  wanted = std::ssize(on_entries);
  std::vector<Pull> on_features;
  for (const auto [entry, size] : on_entries) {
    if (on_features.empty() || on_features.back().unit != entry / outputs)
      on_features.push_back({entry / outputs, 0});
    on_features.back().size = std::max(on_features.back().size, size);
  }
  // There is always room for a Gram matrix that costs about a pass.
  const auto cheap = static_cast<Index>(source_.cheap_features());
  Admission features = admit(on_features, 1, cheap / std::min<Index>(outputs, 3) + 1);
  if (source_.prefers_all(std::ssize(features.members))) return take_all();
  if (outputs > 1) {
    const Index least_room = cheap * std::min<Index>(outputs, 10) / 10 + 1;
    Admission entries = admit(on_entries, 0.5, least_room);
    if (source_.prefers_entries(entries.members, may_sample)) return take(std::move(entries), 1);
  }
  take(std::move(features), outputs);
}

}  // namespace sgfast
