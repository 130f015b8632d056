#include "problems/class_pairs.hpp"

#include "base/parallel.hpp"
#include "data/columns.hpp"

namespace sgfast {
namespace {

// Chances go by the diagonal alone, so it takes many.
constexpr double kDrawsPerCoordinate = 40;

// The coordinates of one class.
struct Members {
  Indices slots;   // In the result.
  Indices places;  // In the frame. Increasing.
};

// The columns that either of two classes uses.
struct Pair {
  Index k;
  Index l;
  Indices places;  // In the whole frame.
  Frame frame;     // Of those alone.
};

Pair pair_of(Index k, Index l, const std::vector<Members>& members, const Frame& whole) {
  Pair pair{k, l, {}, {}};
  std::ranges::set_union(members[k].places, members[l].places, std::back_inserter(pair.places));
  for (const Index place : pair.places) {
    if (place < std::ssize(whole.features)) pair.frame.features.push_back(whole.features[place]);
  }
  pair.frame.shift = whole.shift(IndexSpan(pair.places).first(pair.frame.features.size()));
  return pair;
}

// Where each of `some` stands in `all`. Both increase.
Indices ranks_in(const Indices& all, Indices some) {
  for (Index& j : some) j = std::ranges::lower_bound(all, j) - all.begin();
  return some;
}

// gram_of(pair) is the lower triangle of A' diag(repulsions) A, at a cost of about `work`.
Matrix sum_pairs(Index classes, const Frame& frame, const Indices& coordinates, double work,
                 const std::function<Matrix(const Pair&)>& gram_of) {
  std::vector<Members> members(classes);
  for (Index n = 0; n < std::ssize(coordinates); ++n) {
    members[coordinates[n] % classes].slots.push_back(n);
    members[coordinates[n] % classes].places.push_back(coordinates[n] / classes);
  }
  // A few pairs take turns on all the threads instead.
  const Index pairs = classes * (classes - 1) / 2;
  const int tasks = pairs >= Index{3} * thread_limit() ? threads_for(pairs * work) : 1;
  Matrix result(coordinates.size(), coordinates.size());
  std::vector<Matrix> own_blocks(tasks * classes);
  parallel(tasks, [&](int task) {
    Matrix* const own = &own_blocks[task * classes];
    for (Index k = 0, turn = 0; k < classes; ++k) {
      own[k].setZero(std::ssize(members[k].slots), std::ssize(members[k].slots));
      for (Index l = 0; l < k; ++l) {
        if (turn++ % tasks != task || own[k].size() + own[l].size() == 0) continue;
        checkpoint();
        const Pair pair = pair_of(k, l, members, frame);
        Matrix sums = gram_of(pair);
        mirror_lower(sums);
        const Indices of_k = ranks_in(pair.places, members[k].places);
        const Indices of_l = ranks_in(pair.places, members[l].places);
        own[k] += sums(of_k, of_k);
        own[l] += sums(of_l, of_l);
        result(members[k].slots, members[l].slots) = -sums(of_k, of_l);
        result(members[l].slots, members[k].slots) = -sums(of_l, of_k);
      }
    }
  });
  for (Index k = 0; k < classes; ++k) {
    for (int task = 1; task < tasks; ++task) own_blocks[k] += own_blocks[task * classes + k];
    result(members[k].slots, members[k].slots) = own_blocks[k];
  }
  return result;
}

// Calls body(task, block, squares) for each block of rows, with their squared entries in a frame.
void for_squared_blocks(const Design& design, const Frame& frame, int tasks,
                        const std::function<void(int, Range, const Design&)>& body) {
  constexpr Index kBlockEntries = 1 << 15;
  const Indices places = places_of(frame.features, design.features());
  const Index chosen = std::ssize(frame.features);
  parallel(tasks, [&](int task) {
    Vector squares(kBlockEntries + chosen);
    Eigen::VectorXi columns(squares.size());
    std::vector<int> starts;
    const Range mine = share(design.rows(), task, tasks);
    for (Range block{0, mine.begin}; block.end < mine.end;) {
      block.begin = block.end;
      starts = {0};
      design.visit([&](const auto& rows) {
        for (int count = 0; count < kBlockEntries && block.end < mine.end;
             starts.push_back(count)) {
          for_chosen(rows[block.end++], frame.features, places, [&](Index place, double value) {
            if (rows.kSparse) columns[count] = static_cast<int>(place);
            squares[count++] = square(value - frame.shift[place]);
          });
        }
      });
      const Storage storage =
          design.is_sparse()
              ? Storage(Csr<double, int>{squares.data(), columns.data(), starts.data()})
              : Dense<double>{squares.data(), chosen};
      body(task, block, {storage, block.size(), chosen, design.intercept()});
    }
  });
}

// A table of the Hessian's diagonal, by place and class.
Vector diagonal_of(const Design& design, const Frame& frame, const Vector& curvatures, int tasks) {
  const Index classes = curvatures.size() / design.rows();
  const Index width = std::ssize(frame.features) + static_cast<Index>(design.intercept());
  std::vector<Vector> sums(tasks, Vector::Zero(width * classes));
  for_squared_blocks(design, frame, tasks, [&](int task, Range block, const Design& squares) {
    sums[task] += squares.multiply_transposed(
        curvatures.segment(block.begin * classes, block.size() * classes), classes);
  });
  for (int task = 1; task < tasks; ++task) sums[0] += sums[task];
  return sums[0];
}

// The leverage of a unit of weight on each row and class, were the Hessian only its `diagonal`.
Matrix reach_under(const Vector& diagonal, const Indices& coordinates, const Design& design,
                   const Frame& frame, Index classes, int tasks) {
  constexpr double kFaint = 1e-250;
  Vector inverse = Vector::Zero(diagonal.size());
  inverse(coordinates) = diagonal(coordinates).cwiseMax(kFaint).cwiseInverse();
  Matrix reach(design.rows(), classes);
  for_squared_blocks(design, frame, tasks, [&](int, Range block, const Design& squares) {
    reach.middleRows(block.begin, block.size()) =
        as_table(squares.multiply(inverse, classes), classes);
  });
  return reach;
}

}  // namespace

PairCosts::PairCosts(const Design& design, Index classes, Index count, double length) {
  const double terms = design.rows() * (classes * (classes - 1) / 2.0);
  const double shared = std::min(design.row_length(), 2 * length / classes);
  const double term = 20 + design.row_length() + square(shared) / (design.is_sparse() ? 2 : 64);
  exact = terms * term;
  sampled = design.work() * (6 + classes / 2.0) + 10 * terms +
            std::min(terms, kDrawsPerCoordinate * count) * term / (design.is_sparse() ? 1 : 2);
}

Matrix class_pairs_gram(LinearObjective& objective, const LinearCurvature& curvature,
                        const Frame& frame, const Indices& coordinates) {
  const Design& design = objective.design();
  const Index classes = objective.outputs();
  const auto p = as_table(curvature.probabilities(), classes);
  const Vector weights = objective.weights();
  if (curvature.is_constant()) {
    const Matrix shared = gram(design, weights, frame).core;
    ++objective.passes;
    return sum_pairs(classes, frame, coordinates, shared.size(), [&](const Pair& pair) -> Matrix {
      return p(0, pair.k) * p(0, pair.l) * shared(pair.places, pair.places);
    });
  }
  objective.passes += classes * (classes - 1) / 2.0;
  return sum_pairs(classes, frame, coordinates, design.work(), [&](const Pair& pair) {
    return gram(design, weights.cwiseProduct(p.col(pair.k)).cwiseProduct(p.col(pair.l)), pair.frame)
        .core;
  });
}

Matrix sampled_class_pairs_gram(LinearObjective& objective, const LinearCurvature& curvature,
                                const Frame& frame, const Indices& coordinates, bool is_single) {
  const Design& design = objective.design();
  const Index classes = objective.outputs();
  const int tasks = threads_for(design.work() * classes);
  const Vector diagonal = diagonal_of(design, frame, curvature.diagonal(), tasks);
  const Matrix reach = reach_under(diagonal, coordinates, design, frame, classes, tasks);
  const Matrix p = as_table(curvature.probabilities(), classes);
  const Vector weights = objective.weights();
  const std::uint64_t seed = objective.random().bits();
  objective.passes += 3;
  return sum_pairs(classes, frame, coordinates, design.work() / classes, [&](const Pair& pair) {
    const Vector repulsions = weights.cwiseProduct(p.col(pair.k)).cwiseProduct(p.col(pair.l));
    const Vector leverages = repulsions.cwiseProduct(reach.col(pair.k) + reach.col(pair.l));
    Random random(seed + pair.k * classes + pair.l);
    const RowSample sample = draw_rows(leverages, kDrawsPerCoordinate * leverages.sum(), random);
    const Design rows = design.select(sample.rows);
    if (!is_single) return gram(rows, sample.reweigh(repulsions), pair.frame).core;
    const auto sizes = as_table(diagonal, classes);
    return single_precision_gram(rows, sample.reweigh(repulsions), pair.frame,
                                 (sizes.col(pair.k) + sizes.col(pair.l))(pair.places));
  });
}

}  // namespace sgfast
