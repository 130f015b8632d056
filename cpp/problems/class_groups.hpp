// Groups of classes that are confused with each other, and hardly with the rest. Such a group can
// move as one far more freely than the blocks of its classes say.
#pragma once

#include "base/types.hpp"

namespace sgfast {

// ties(k, l) is the curvature between two classes. It joins the most tightly tied groups in turn,
// and keeps those whose ties to the outside are weak beside those of their two parts.
inline std::vector<Indices> loose_groups(Matrix ties) {
  constexpr double kLoose = 0.2;
  const Index classes = ties.rows();
  ties.diagonal().setZero();
  std::vector<Indices> members(classes);
  for (Index k = 0; k < classes; ++k) members[k] = {k};
  std::vector<Indices> groups;
  for (Index a = 0, b = 0; ties.maxCoeff(&a, &b) > 0;) {
    const double parts = std::min(ties.col(a).sum(), ties.col(b).sum());
    members[a].insert(members[a].end(), members[b].begin(), members[b].end());
    ties.col(a) += ties.col(b);
    ties(a, a) = 0;
    ties.row(a) = ties.col(a).transpose().eval();
    ties.col(b).setZero();
    ties.row(b).setZero();
    // All classes but one move as that one does.
    if (std::ssize(members[a]) + 1 < classes && ties.col(a).sum() < kLoose * parts)
      groups.push_back(members[a]);
  }
  return groups;
}

}  // namespace sgfast
