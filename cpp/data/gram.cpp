#include "data/gram.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/memory.hpp"
#include "base/parallel.hpp"
#include "data/columns.hpp"
#include "data/panel.hpp"
#include "data/prefetch.hpp"

namespace sgfast {
namespace {

Index width_of(const Design& design, const Frame& frame) {
  return std::ssize(frame.features) + static_cast<Index>(design.intercept());
}

// The vectors whose outer products are summed: the rows of sqrt(weights) [A diag(scale), targets].
struct Terms {
  const VectorView& weights;
  const Frame& frame;
  Vector scale;
  Targets targets{nullptr, 0, 0};
  Vector target_shift = Vector::Zero(targets.cols());

  Index length() const { return scale.size() + targets.cols(); }

  template <class Value, class Scalar>
  void write(const Rows<Dense<Value>>& rows, Range block, Panel<Scalar>& panel) const {
    const Indices& features = frame.features;
    const Index chosen = std::ssize(features);
    const bool are_adjacent = chosen > 0 && features.back() - features[0] + 1 == chosen;
    const Index packed = are_adjacent ? chosen / kLanes * kLanes : 0;
    const BlockArray all_roots = weights.segment(block.begin, block.size()).array().sqrt();
    in_chunks<4>(block.begin, block.end, [&](auto height, Index i) {
      const Value* x[height];
      double roots[height];
      for (int r = 0; r < height; ++r) {
        x[r] = rows[i + r].values;
        roots[r] = all_roots[i - block.begin + r];
      }
      // value(r) is a number or a pack of them.
      const auto put = [&](Index place, auto value) {
        Scalar* const entries = &panel(place, i - block.begin);
        for (int r = 0; r < height; ++r) store(entries + r * panel.kStrip, value(r) * roots[r]);
      };
      for (Index place = 0, j = packed > 0 ? features[0] : 0; place < packed; place += kLanes) {
        const Pack shifts = load(&frame.shift[place]);
        const Pack scales = load(&scale[place]);
        put(place, [=](int r) { return (load(x[r] + j + place) - shifts) * scales; });
      }
      for (Index place = packed; place < chosen; ++place) {
        put(place, [&, j = features[place], shift = frame.shift[place],
                    size = scale[place]](int r) { return (x[r][j] - shift) * size; });
      }
      if (scale.size() > chosen) put(chosen, [&](int) { return scale[chosen]; });
      for (Index k = 0; k < targets.cols();) {
        const Index place = scale.size() + k;
        if (place % kLanes == 0 && k + kLanes <= targets.cols()) {
          const Pack shifts = load(&target_shift[k]);
          put(place, [&](int r) { return load(&targets.coeffRef(i + r, k)) - shifts; });
          k += kLanes;
        } else {
          put(place, [&](int r) { return targets(i + r, k) - target_shift[k]; });
          ++k;
        }
      }
    });
  }
};

template <class Scalar>
void add_dense_rows(const Design& design, Range range, const Terms& terms, Table<Scalar>& sums) {
  Panel<Scalar> panel(terms.length());
  design.visit([&](const auto& rows) {
    if constexpr (!std::decay_t<decltype(rows)>::kSparse) {
      for (Index first = range.begin; first < range.end; first += kPanelVectors) {
        checkpoint();
        const Range block{first, std::min(first + kPanelVectors, range.end)};
        terms.write(rows, block, panel);
        panel.add_products(block.size(), terms.scale.size(), sums,
                           {block.end, std::min(block.end + kPanelVectors, range.end)},
                           [&](Index i)
                               __attribute__((always_inline)) { Prefetcher(rows[i]).finish(); });
      }
    }
  });
}

// A lower triangle, with a row for each target below it. Sums in Scalar over a few thousand rows at
// a time, and in double across them.
template <class Scalar>
Matrix dense_gram(const Design& design, const Terms& terms) {
  constexpr Index kRowsPerFlush = std::is_same_v<Scalar, float> ? 1 << 15 : Index{1} << 62;
  const Index width = terms.scale.size();
  const double entries = 1.0 * width * terms.length();
  const int tasks = gram_tasks(design, design.rows() * (width + entries / 32), entries);
  std::vector<Table<Scalar>> partials(tasks);
  auto total = uninitialised<Matrix>(terms.length(), width);
  for (Index done = 0; done == 0 || done < design.rows();) {
    const Index count = std::min(kRowsPerFlush, (design.rows() - done) / tasks + 1) * tasks;
    parallel(tasks, [&](int task) {
      const Range mine = share(std::min(count, design.rows() - done), task, tasks);
      if (done == 0) partials[task] = Panel<Scalar>::room_for_sums(terms.length(), width);
      partials[task].setZero();
      add_dense_rows(design, {done + mine.begin, done + mine.end}, terms, partials[task]);
    });
    parallel_ranges(width, entries / 2, [&](Range range) {
      for (Index j = range.begin; j < range.end; ++j) {
        if (done == 0) total.col(j).setZero();
        const Index below = total.rows() - j;
        for (const auto& partial : partials)
          total.col(j).tail(below) += partial.col(j).segment(j, below).template cast<double>();
      }
    });
    done += count;
  }
  return total;
}

struct Entry {
  Index place;
  double value;
};

// Adds weight * e e' to a lower triangle, where `entries` lists e in increasing places. It takes
// several columns at a time, since every loop of a new length costs a mispredicted branch.
[[gnu::noinline]] void add_outer_product(std::span<const Entry> entries, double weight,
                                         Matrix& sums) {
  const Index count = std::ssize(entries);
  in_chunks<4>(0, count, [&](auto width, Index first) {
    double* columns[width];
    double amounts[width];
    for (int a = 0; a < width; ++a) {
      columns[a] = &sums(0, entries[first + a].place);
      amounts[a] = weight * entries[first + a].value;
    }
    for (int b = 0; b + 1 < width; ++b) {
      const auto [place, value] = entries[first + b];
      for (int a = 0; a <= b; ++a) columns[a][place] += amounts[a] * value;
    }
    for (Index b = first + width - 1; b < count; ++b) {
      const auto [place, value] = entries[b];
      for (int a = 0; a < width; ++a) columns[a][place] += amounts[a] * value;
    }
  });
}

template <class Stored>
void add_sparse_rows(const Rows<Stored>& rows, Range range, const VectorView& weights,
                     const Frame& frame, const Indices& places, Gram& sums) {
  const Index width = sums.core.rows();
  const bool intercept = width > std::ssize(frame.features);
  std::vector<Entry> entries(width + 1);
  for (Index i = range.begin; i < range.end; ++i) {
    if (i % 1024 == 0) checkpoint();
    if (rows.selection != nullptr) {
      const IndexSpan order(rows.selection, range.end);
      upcoming(Rows<Stored>{rows.stored, nullptr}, order, i, 4).finish();
    }
    const double weight = weights[i];
    if (weight == 0) continue;
    const auto row = rows[i];
    std::size_t count = 0;
    Index eliminated = -1;
    for (Index k = 0; k < row.size; ++k) {
      if (const Index place = places[row.column(k)]; place >= 0) {
        entries[count++] = {place, row.value(k) - frame.shift[place]};
      } else if (frame.eliminated.contains(row.column(k))) {
        eliminated = k;
      }
    }
    if (intercept) entries[count++] = {width - 1, 1};
    const auto stored = std::span(entries).first(count);
    add_outer_product(stored, weight, sums.core);
    if (eliminated < 0) continue;
    const Index level = row.column(eliminated) - frame.eliminated.begin;
    const double amount = weight * row.value(eliminated);
    sums.diagonal[level] += amount * row.value(eliminated);
    for (const auto [place, value] : stored) sums.border(place, level) += amount * value;
  }
}

Gram sparse_gram(const Design& design, const VectorView& weights, const Frame& frame) {
  const Index width = width_of(design, frame);
  const Index levels = frame.eliminated.size();
  const Indices places = places_of(frame.features, design.features());
  const int tasks =
      gram_tasks(design, design.work() * (1 + design.row_length() / 4), width * (width + levels));
  std::vector<Gram> partials(tasks);
  parallel(tasks, [&](int task) {
    partials[task] = {Matrix::Zero(width, width), Matrix::Zero(width, levels),
                      Vector::Zero(levels)};
    design.visit([&](const auto& rows) {
      if constexpr (std::decay_t<decltype(rows)>::kSparse) {
        const Range mine = share(design.rows(), task, tasks);
        add_sparse_rows(rows, mine, weights, frame, places, partials[task]);
      }
    });
  });
  for (int task = 1; task < tasks; ++task) {
    partials[0].core += partials[task].core;
    partials[0].border += partials[task].border;
    partials[0].diagonal += partials[task].diagonal;
  }
  return std::move(partials[0]);
}

}  // namespace

int gram_tasks(const Design& design, double work, double entries) {
  constexpr double kSpareEntries = 1 << 24;
  const double copies = (kSpareEntries + design.rows() * design.row_length() / 8) / (entries + 1);
  return std::min(threads_for(work), static_cast<int>(std::clamp(copies, 2.0, 1024.0)));
}

Gram gram(const Design& design, const VectorView& weights, const Frame& frame) {
  if (design.is_sparse()) return sparse_gram(design, weights, frame);
  const Index width = width_of(design, frame);
  return {dense_gram<double>(design, {weights, frame, Vector::Ones(width)}), Matrix(width, 0), {}};
}

void mirror_lower(Eigen::Ref<Matrix> matrix) {
  constexpr Index kTile = 32;  // A row and a column of this length stay in cache.
  const Index size = matrix.rows();
  const int tasks = threads_for(square(size) / 2);
  parallel(tasks, [&](int task) {
    for (Index j = task * kTile; j < size; j += tasks * kTile) {
      const Index width = std::min(kTile, size - j);
      auto corner = matrix.block(j, j, width, width);
      corner.triangularView<Eigen::StrictlyUpper>() = corner.transpose();
      for (Index i = 0; i < j; i += kTile)
        matrix.block(i, j, kTile, width) = matrix.block(j, i, width, kTile).transpose();
    }
  });
}

Matrix outer_products(const Matrix& columns) {
  const Index length = columns.rows();
  if (columns.size() == 0) return Matrix::Zero(length, length);
  Frame whole{Indices(length), Vector::Zero(length), {}};
  std::iota(whole.features.begin(), whole.features.end(), 0);
  const Design design(Dense<double>{columns.data(), length}, columns.cols(), length, false);
  return gram(design, Vector::Ones(columns.cols()), whole).core;
}

Matrix single_precision_gram(const Design& design, const VectorView& weights, const Frame& frame,
                             const Vector& sizes) {
  const Vector roots = (sizes.array() > 0).select(sizes.cwiseSqrt(), 1);
  Matrix core = dense_gram<float>(design, {weights, frame, roots.cwiseInverse()});
  const Index width = core.rows();
  for (Index j = 0; j < width; ++j) {
    core.col(j).tail(width - j).array() *= roots[j] * roots.tail(width - j).array();
  }
  return core;
}

Matrix scatter(const Design& design, const VectorView& weights, const Vector& origin,
               const Targets& targets) {
  const Index features = design.features();
  const Index width = design.columns();
  const Index count = targets.cols();
  Frame frame{Indices(features), origin.head(features), {}};
  std::iota(frame.features.begin(), frame.features.end(), 0);
  Matrix sums;
  if (!design.is_sparse()) {
    sums = dense_gram<double>(design,
                              {weights, frame, Vector::Ones(width), targets, origin.tail(count)});
  } else {
    sums = sparse_gram(design, weights, frame).core;
    if (count > 0) {
      Vector constants = Vector::Zero(width * count);
      constants.tail(count) = origin.tail(count);
      const Vector products = residual_sums(design, weights, constants, targets).products;
      sums.conservativeResize(width + count, width);
      sums.bottomRows(count) = as_table(products, count).transpose();
      sums.bottomLeftCorner(count, features) -= products.tail(count) * frame.shift.transpose();
    }
  }
  mirror_lower(sums.topRows(width));
  return sums;
}

}  // namespace sgfast
