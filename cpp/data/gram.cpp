#include "data/gram.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "base/parallel.hpp"
#include "data/block_kernels.hpp"
#include "data/columns.hpp"
#include "data/outer_products.hpp"

namespace sgfast {
namespace {

constexpr Index kPanelRows = 256;
constexpr Index kFewColumns = 12;
constexpr Index kShortVector = 32 * kLanes;  // Beyond this, Eigen's product is as quick.

Index width_of(const Design& design, const Frame& frame) {
  return std::ssize(frame.features) + static_cast<Index>(design.intercept());
}

// Each task sums into a matrix of its own, so their number is also limited by memory.
int tasks_for(const Design& design, double work, double entries) {
  constexpr double kSpareEntries = 1 << 24;
  const double copies = (kSpareEntries + design.rows() * design.row_length() / 8) / (entries + 1);
  return std::min(threads_for(work), static_cast<int>(std::clamp(copies, 2.0, 1024.0)));
}

// `panel` comes with at least as many rows as the frame has columns, and gets a column for each
// row.
template <class Scalar>
void gather_scaled(const Design& design, Range block, const Vector& weights, const Frame& frame,
                   const Vector& scale, Table<Scalar>& panel) {
  const Index chosen = std::ssize(frame.features);
  const Index left = chosen > 0 ? frame.features[0] : 0;
  const bool in_order =
      !design.is_sparse() && chosen > 0 && frame.features.back() - left + 1 == chosen;
  const Indices places =
      design.is_sparse() ? places_of(frame.features, design.features()) : Indices();
  if (design.is_sparse() || panel.cols() != block.size()) panel.setZero(panel.rows(), block.size());
  const auto stretch_of = [&](auto row) {
    return DenseRow<std::decay_t<decltype(*row.values)>>{row.values + left, chosen};
  };
  design.visit([&](const auto& rows) {
    for (Index i = block.begin; i < block.end; ++i) {
      Prefetcher ahead;
      if (in_order && i + 2 < block.end) ahead = Prefetcher(stretch_of(rows[i + 2]));
      const auto row = rows[i];
      const double root = std::sqrt(weights[i]);
      Scalar* __restrict const entries = &panel(0, i - block.begin);
      const auto write = [&](Index place, double value) {
        entries[place] = static_cast<Scalar>(root * scale[place] * (value - frame.shift[place]));
      };
      if (in_order) {
        in_chunks<16>(0, chosen, [&](auto width, Index first) {
#pragma omp simd
          for (Index j = first; j < first + width; ++j) write(j, row.value(left + j));
          ahead.step();
          ahead.step();
        });
      } else {
        for_chosen(row, frame.features, places, write);
      }
      if (design.intercept()) entries[chosen] = static_cast<Scalar>(root * scale[chosen]);
    }
  });
}

void find_upcoming(const Design& design, Range block, UpcomingRows& upcoming) {
  upcoming.starts.resize(block.size());
  design.visit([&](const auto& rows) {
    upcoming.bytes = (design.features() - 1) * sizeof(*rows[0].values);
    for (Index i = 0; i < block.size(); ++i) {
      const auto row = rows[std::min(block.end + i, design.rows() - 1)];
      upcoming.starts[i] = reinterpret_cast<const char*>(row.values);
    }
  });
}

// Sums in Scalar over a few thousand rows at a time, and in double across them.
template <class Scalar>
Matrix dense_gram(const Design& design, const Vector& weights, const Frame& frame,
                  const Vector& scale) {
  constexpr Index kRowsPerFlush = std::is_same_v<Scalar, float> ? 1 << 15 : Index{1} << 62;
  const Index width = width_of(design, frame);
  const int tasks = tasks_for(design, design.rows() * (width + square(width) / 32), square(width));
  const bool is_short = width <= kShortVector;
  const Index height = is_short ? padded<Scalar>(width) : width;
  std::vector<Table<Scalar>> partials(tasks);
  Matrix total(width, width);
  for (Index done = 0; done == 0 || done < design.rows();) {
    const Index count = std::min(kRowsPerFlush, (design.rows() - done) / tasks + 1) * tasks;
    parallel(tasks, [&](int task) {
      const Range mine = share(std::min(count, design.rows() - done), task, tasks);
      partials[task].setZero(height, height);
      Table<Scalar> panel(height, 0);
      UpcomingRows upcoming;
      for (Index first = mine.begin; first < mine.end; first += kPanelRows) {
        checkpoint();
        const Range block{done + first, done + std::min(first + kPanelRows, mine.end)};
        gather_scaled(design, block, weights, frame, scale, panel);
        if (is_short) {
          find_upcoming(design, block, upcoming);
          add_outer_products(panel, width, upcoming, partials[task]);
        } else {
          partials[task].template selfadjointView<Eigen::Lower>().rankUpdate(panel);
        }
      }
    });
    parallel_ranges(width, square(width) / 2, [&](Range range) {
      auto columns = total.middleCols(range.begin, range.size());
      if (done == 0) columns.setZero();
      for (const auto& partial : partials) {
        columns += partial.block(0, range.begin, width, range.size()).template cast<double>();
      }
    });
    done += count;
  }
  total.triangularView<Eigen::StrictlyUpper>().setZero();
  return total;
}

// A few columns would leave registers half empty. This copies a stretch of each column, and takes
// their dot products.
Matrix narrow_gram(const Design& design, const Vector& weights, const Frame& frame) {
  constexpr Index kStretch = 248;  // Not a power of two, whose columns would evict each other.
  const Index width = width_of(design, frame);
  const Index chosen = std::ssize(frame.features);
  const int tasks = threads_for(design.rows() * (width + square(width) / 16));
  std::vector<Matrix> partials(tasks);
  parallel(tasks, [&](int task) {
    const Range mine = share(design.rows(), task, tasks);
    const Index stretch = std::min(kStretch, mine.size());
    Matrix panel(stretch, width);
    Vector products(4 * width);
    const Rows<Dense<double>> columns{{panel.data(), stretch}, nullptr};
    partials[task].setZero(width, width);
    for (Index first = mine.begin; first < mine.end; first += stretch) {
      const Index count = std::min(stretch, mine.end - first);
      const BlockArray roots = weights.segment(first, count).array().sqrt();
      design.visit([&](const auto& rows) {
        for (Index i = 0; i < count; ++i) {
          const auto row = rows[first + i];
          for (Index j = 0; j < chosen; ++j) panel(i, j) = row.value(frame.features[j]);
        }
      });
      for (Index j = 0; j < chosen; ++j) {
        panel.col(j).head(count) = roots * (panel.col(j).head(count).array() - frame.shift[j]);
      }
      if (design.intercept()) panel.col(chosen).head(count) = roots;
      panel.bottomRows(stretch - count).setZero();
      for (Index top = 0; top < width; top += 4) {
        const Range block{top, std::min(top + 4, width)};
        multiply_block(columns, block, top, panel.data(), block.end, products.data());
        partials[task].block(top, 0, block.size(), block.end) +=
            RowMatrix::Map(products.data(), block.size(), block.end);
      }
    }
  });
  for (int task = 1; task < tasks; ++task) partials[0] += partials[task];
  return std::move(partials[0]);
}

template <class Stored>
void add_sparse_rows(const Rows<Stored>& rows, Range range, const Vector& weights,
                     const Frame& frame, const Indices& places, Gram& sums) {
  const Index width = sums.core.rows();
  const bool intercept = width > std::ssize(frame.features);
  Indices columns(width + 1);
  Vector values(width + 1);
  for (Index i = range.begin; i < range.end; ++i) {
    if (i % 1024 == 0) checkpoint();
    if (rows.selection != nullptr) {
      const IndexSpan order(rows.selection, range.end);
      upcoming(Rows<Stored>{rows.stored, nullptr}, order, i, 4).finish();
    }
    const double weight = weights[i];
    if (weight == 0) continue;
    const auto row = rows[i];
    Index count = 0;
    Index eliminated = -1;
    for (Index k = 0; k < row.size; ++k) {
      if (const Index place = places[row.column(k)]; place >= 0) {
        columns[count] = place;
        values[count++] = row.value(k) - frame.shift[place];
      } else if (frame.eliminated.contains(row.column(k))) {
        eliminated = k;
      }
    }
    if (intercept) {
      columns[count] = width - 1;
      values[count++] = 1;
    }
    // Two columns at a time, so that each entry's place and value are loaded half as often.
    Index a = 0;
    for (; a + 1 < count; a += 2) {
      double* const left = &sums.core(0, columns[a]);
      double* const right = &sums.core(0, columns[a + 1]);
      const double left_amount = weight * values[a];
      const double right_amount = weight * values[a + 1];
      left[columns[a]] += left_amount * values[a];
      for (Index b = a + 1; b < count; ++b) {
        const double value = values[b];
        left[columns[b]] += left_amount * value;
        right[columns[b]] += right_amount * value;
      }
    }
    if (a < count) sums.core(columns[a], columns[a]) += weight * square(values[a]);
    if (eliminated < 0) continue;
    const Index level = row.column(eliminated) - frame.eliminated.begin;
    const double amount = weight * row.value(eliminated);
    sums.diagonal[level] += amount * row.value(eliminated);
    for (Index b = 0; b < count; ++b) sums.border(columns[b], level) += amount * values[b];
  }
}

Gram sparse_gram(const Design& design, const Vector& weights, const Frame& frame) {
  const Index width = width_of(design, frame);
  const Index levels = frame.eliminated.size();
  const Indices places = places_of(frame.features, design.features());
  const int tasks =
      tasks_for(design, design.work() * (1 + design.row_length() / 4), width * (width + levels));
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

void add_sparse_feature(SparseRow<double, std::uint32_t> column, double weight, Matrix& sums) {
  for (Index a = 0; a < column.size; ++a) {
    const double amount = weight * column.value(a);
    const decltype(column) below{column.values + a, column.columns + a, column.size - a};
    add_outer(below, &amount, 1, &sums(0, column.column(a)));
  }
}

}  // namespace

Gram gram(const Design& design, const Vector& weights, const Frame& frame) {
  if (design.is_sparse()) return sparse_gram(design, weights, frame);
  const Index width = width_of(design, frame);
  if (width <= kFewColumns) return {narrow_gram(design, weights, frame), Matrix(width, 0), {}};
  return {dense_gram<double>(design, weights, frame, Vector::Ones(width)), Matrix(width, 0), {}};
}

Matrix single_precision_gram(const Design& design, const Vector& weights, const Frame& frame,
                             const Vector& sizes) {
  const Vector roots = (sizes.array() > 0).select(sizes.cwiseSqrt(), 1);
  Matrix core = dense_gram<float>(design, weights, frame, roots.cwiseInverse());
  const Index width = core.rows();
  for (Index j = 0; j < width; ++j) {
    core.col(j).tail(width - j).array() *= roots[j] * roots.tail(width - j).array();
  }
  return core;
}

Matrix row_gram(const Design& design, const Vector& shift, const Vector& weights) {
  constexpr Index kPanelFeatures = 256;
  const auto frame_of = [&](Range range) {
    Frame frame{Indices(range.size()), shift.segment(range.begin, range.size()), {}};
    std::iota(frame.features.begin(), frame.features.end(), range.begin);
    return frame;
  };
  std::optional<ColumnStore> store;
  if (design.is_sparse())
    store.emplace(design, frame_of({0, design.features()}).features, shift, false);

  const int tasks = std::min(threads_for(design.work() * design.rows() / 32), 8);
  const Vector ones = Vector::Ones(design.rows());
  std::vector<Matrix> partials(tasks);
  parallel(tasks, [&](int task) {
    Matrix& sums = partials[task].setZero(design.rows(), design.rows());
    Matrix panel(std::min(kPanelFeatures, design.features()) + 1, 0);
    for (Index first = task * kPanelFeatures; first < design.features();
         first += tasks * kPanelFeatures) {
      checkpoint();
      const Range range{first, std::min(first + kPanelFeatures, design.features())};
      if (store) {
        for (Index j = first; j < range.end; ++j) add_sparse_feature((*store)[j], weights[j], sums);
        continue;
      }
      Vector scale = Vector::Zero(range.size() + 1);
      scale.head(range.size()) = weights.segment(first, range.size()).cwiseSqrt();
      gather_scaled(design, {0, design.rows()}, ones, frame_of(range), scale, panel);
      sums.selfadjointView<Eigen::Lower>().rankUpdate(panel.topRows(range.size()).transpose());
    }
  });
  for (int task = 1; task < tasks; ++task) partials[0] += partials[task];
  return std::move(partials[0]);
}

void gather(const Design& design, Range block, const Vector& weights, const Frame& frame,
            Matrix& destination) {
  destination.resize(width_of(design, frame), block.size());
  gather_scaled(design, block, weights, frame, Vector::Ones(width_of(design, frame)), destination);
}

}  // namespace sgfast
