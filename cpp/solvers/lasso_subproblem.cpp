#include "solvers/lasso_subproblem.hpp"

#include <numeric>

#include "base/parallel.hpp"

namespace sgfast {

LassoSubproblem::LassoSubproblem(QuadraticModel& model, Vector gradient, Vector start, Vector l2,
                                 Vector l1, Index bounded)
    : model_(model),
      gradient_(std::move(gradient)),
      start_(std::move(start)),
      l2_(std::move(l2)),
      l1_(std::move(l1)),
      bounded_(bounded),
      position_(start_),
      records_(start_.size()) {
  constexpr double kFaint = 1e-200;  // Enough to give a coordinate a kink at 0.
  l1_.head(bounded) = l1_.head(bounded).cwiseMax(kFaint);
  find_those_in_play();
  model_.reset();
}

void LassoSubproblem::solve(double target, double roughness, Index most_face_solves) {
  constexpr double kCheapSolve = 6;
  const double negligible = negligible_beside(target);
  Index face_solves = 0;
  int since_solve = 0;
  // Every few sweeps, and before stopping, the coordinates at 0 get their say.
  Scope scope = Scope::kLikely;
  for (int sweeps = 0; face_solves <= most_face_solves; ++sweeps) {
    if (scope == Scope::kAll) {
      order_.resize(start_.size());
      std::iota(order_.begin(), order_.end(), 0);
    } else {
      order_ = in_play_;
    }
    if (sweeps > 0 && model_.has_uneven_costs) favour_gainful_coordinates(scope);
    const double gain = sweep(scope, 0.01 * negligible / start_.size());
    const bool may_be_last = decrease <= target;
    const bool is_enough = gain <= (may_be_last ? negligible : roughness * decrease);
    const Scope widest = may_be_last ? Scope::kAll : Scope::kLikely;
    if (scope >= widest) remaining = gain / model_.sweep_share;

    QuadraticModel::Face face = present_face();
    if (may_be_last) face.negligible = negligible;
    const double face_cost = model_.face_cost(face);
    // A small gain may only mean slow progress, so a cheap solve is always worth trying. At the end
    // so is a matrix's, which sees what sweeps cannot.
    const bool is_worth_it = face_cost < kCheapSolve || (may_be_last && model_.is_cheap_to_read);
    const bool owes_solve = is_enough && face_solves == 0 && is_worth_it;
    if (is_enough && !owes_solve && (scope == Scope::kAll || !may_be_last)) return;
    if (owes_solve || (!is_enough && ++since_solve >= face_cost)) {
      solve_face(std::move(face));
      ++face_solves;
      since_solve = 0;
    }
    scope = is_enough || since_solve % 4 == 0 ? widest : Scope::kFace;
  }
}

bool LassoSubproblem::pivot(double target, Index most_face_solves) {
  QuadraticModel::Face face = present_face();
  for (Index face_solves = 0; face_solves < most_face_solves; ++face_solves) {
    // Of many entrants most would leave again, at the cost of a solve each.
    const Index most_members = 10 + face.l2.size() * 6 / 5;
    solve_face(std::move(face));
    order_ = in_play_;
    std::erase_if(order_, [&](Index j) { return is_free(j); });
    if (sweep(Scope::kLikely, 0) <= negligible_beside(target)) return true;
    face = present_face();
    if (face.l2.size() > most_members) break;
  }
  return false;
}

void LassoSubproblem::find_those_in_play() {
  in_play_.clear();
  for (Index j = 0; j < start_.size(); ++j) {
    if (is_free(j) || is_likely(j)) in_play_.push_back(j);
  }
}

// Each coordinate is visited about as often as its latest visits paid for their cost. Most are soon
// settled, while a few rare features that share their rows need hundreds of cheap visits.
void LassoSubproblem::favour_gainful_coordinates(Scope scope) {
  constexpr double kBudget = 0.3;  // Of a plain sweep.
  constexpr double kMemory = 0.1;
  constexpr double kFewestVisits = 0.1;
  constexpr double kMostVisits = 100;
  double budget = 0;
  double demand = 0;
  const Indices coordinates = std::exchange(order_, {});
  Vector scores(start_.size());
  for (const Index j : coordinates) {
    Record& record = records_[j];
    const double cost = model_.cost(j);
    if (record.visits > 0)
      record.yield = std::max(record.gain / (record.visits * cost), kMemory * record.yield);
    record.gain = record.visits = 0;
    scores[j] = std::sqrt(record.yield * std::sqrt(record.yield));
    demand += scores[j] * cost;
    budget += is_free(j) ? kBudget * cost : 0;
  }
  order_.reserve(2 * coordinates.size());
  for (const Index j : coordinates) {
    const double wanted = demand > 0 && demand < kInfinity ? budget * scores[j] / demand : 1;
    const bool is_due = scope == Scope::kAll || (scope == Scope::kLikely && !is_free(j));
    const double visits = std::clamp(wanted, is_due ? 1 : kFewestVisits, kMostVisits);
    for (auto n = static_cast<int>(visits + random_.uniform()); n > 0; --n) order_.push_back(j);
  }
}

double LassoSubproblem::sweep(Scope scope, double trifle) {
  checkpoint();
  double gain = 0;
  // In a fixed order, columns that all overlap a little take many more sweeps.
  if (!model_.is_cheap_to_read) random_.shuffle(order_);
  for (const Index j : order_) {
    if (!is_free(j) && scope == Scope::kFace) continue;
    const double old = position_[j];
    const double curvature = model_.diagonal[j] + l2_[j];
    if (curvature == 0 && (old == 0 || l1_[j] == 0)) continue;
    const double slope = curvature > 0 ? this->slope(j) : 0;
    double next = curvature > 0 ? soft_threshold(old - slope / curvature, l1_[j] / curvature) : 0;
    if (j < bounded_) next = std::max(next, 0.0);
    const double move = next - old;
    ++records_[j].visits;
    if (move == 0) continue;
    const double penalty = l1_[j] * (std::abs(next) - std::abs(old));
    const double gained = std::max(-(move * (slope + 0.5 * curvature * move) + penalty), 0.0);
    records_[j].gain += gained;
    gain += gained;
    if (curvature * square(move) < trifle && old * next > 0) continue;
    model_.move(j, move);
    position_[j] = next;
  }
  const double centring = model_.classes > 1 ? centre_classes() : 0;
  if (scope == Scope::kAll || centring > 0) find_those_in_play();
  decrease += gain + centring;
  return gain + centring;
}

// Only the penalty resists a move that all of a feature's classes share, so single coordinates
// would creep along it, and a face that allows it is singular. Under l1 the median belongs at 0.
double LassoSubproblem::centre_classes() {
  const Index classes = model_.classes;
  Vector sorted(classes);
  double gain = 0;
  for (Index first = 0; first < position_.size(); first += classes) {
    auto position = position_.segment(first, classes).array();
    if (l1_[first] == 0 || 2 * (position == 0).count() > classes) continue;
    sorted = position;
    std::ranges::sort(sorted);
    const double low = sorted[(classes - 1) / 2];
    const double high = sorted[classes / 2];
    const double move = std::abs(low) < std::abs(high) ? -low : -high;
    const auto l2 = l2_.segment(first, classes).array();
    const auto midway = position - start_.segment(first, classes).array() + move / 2;
    const double gained = l1_[first] * (position.abs() - (position + move).abs()).sum() -
                          move * (gradient_.segment(first, classes).array() + l2 * midway).sum();
    if (!(gained > 0)) continue;
    position += move;
    gain += gained;
  }
  return gain;
}

QuadraticModel::Face LassoSubproblem::present_face() const {
  QuadraticModel::Face face;
  face.coordinates.reserve(in_play_.size());
  for (const Index j : in_play_) {
    if (is_free(j) && model_.diagonal[j] + l2_[j] > 0) face.coordinates.push_back(j);
  }
  face.l2 = l2_(face.coordinates);
  return face;
}

void LassoSubproblem::solve_face(QuadraticModel::Face face) {
  const Indices& free = face.coordinates;
  if (free.empty()) return;
  face.l1 = l1_(free);
  face.l1.head(std::ranges::lower_bound(free, bounded_) - free.begin()).fill(kInfinity);
  const Vector pull = l1_(free).cwiseProduct(position_(free).cwiseSign());
  const auto slopes = [&] {
    Vector result = pull;
    for (Index n = 0; n < result.size(); ++n) result[n] += slope(free[n]);
    return result;
  };
  face.slopes = slopes();
  face.position = (pull.array() != 0).select(position_(free), 0);

  const Vector step = model_.solve_face(face);
  const double crossings = -2 * pull.cwiseProduct(position_(free) + step).cwiseMin(0).sum();
  const double promise = -step.dot(face.slopes) - crossings;  // Were there no curvature.
  if (!(promise > 0 && promise < kInfinity)) return;
  model_.move_all(free, step);
  position_(free) += step;
  position_.head(bounded_) = position_.head(bounded_).cwiseMax(0.0);  // Against rounding.
  // On a nearly singular face the curvature is mere rounding, which must not hide a gain.
  decrease += std::fmax(promise - 0.5 * step.dot(slopes() - face.slopes), 0.25 * promise);
}

}  // namespace sgfast
