#include "data/strided.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "data/design.hpp"
#include "data/inspect.hpp"
#include "data/pack.hpp"

namespace sgfast {
namespace {

constexpr Index kTileRows = 512;
constexpr Index kTileColumns = 8;
constexpr Index kTileEntries = kTileRows * kTileColumns;

template <class Item, class Value>
void convert(const Item* items, Index stride, Index count, Value* __restrict destination) {
  if (stride == 1) {
    for (Index k = 0; k < count; ++k) destination[k] = static_cast<Value>(items[k]);
  } else {
    for (Index k = 0; k < count; ++k) destination[k] = static_cast<Value>(items[k * stride]);
  }
}

}  // namespace

StridedMatrix::StridedMatrix(std::vector<Strand> columns, Index rows)
    : columns_(std::move(columns)), rows_(rows), features_(std::ssize(columns_)) {}

StridedMatrix::StridedMatrix(Strand column, Index spacing, Index rows, Index features)
    : columns_{column}, spacing_(spacing), rows_(rows), features_(features) {}

bool StridedMatrix::is_by_rows() const {
  const bool is_array = std::ssize(columns_) < features_;
  return is_array && (rows_ == 1 || std::abs(spacing_) < std::abs(columns_[0].stride));
}

template <class Value>
void StridedMatrix::read_rows(Range rows, Value* destination) const {
  const auto read = [&](const auto* first) {
    for (Index i = rows.begin; i < rows.end; ++i, destination += features_)
      convert(first + i * columns_[0].stride, spacing_, features_, destination);
  };
  std::visit(read, columns_[0].first);
}

template <class Value>
void StridedMatrix::read_columns(Range rows, Range columns, Value* destination) const {
  for (Index j = columns.begin; j < columns.end; ++j, destination += rows.size()) {
    const Strand& column = columns_[columns_.size() == 1 ? 0 : j];
    const auto read = [&](const auto* first) {
      convert(first + j * spacing_ + rows.begin * column.stride, column.stride, rows.size(),
              destination);
    };
    std::visit(read, column.first);
  }
}

template <class Body>
void StridedMatrix::for_tiles(int tasks, Body body) const {
  const Index height = is_by_rows() ? std::max<Index>(4 * kTileEntries / features_, 8) : kTileRows;
  parallel(tasks, [&](int task) {
    const Range mine = share(rows_, task, tasks);
    for (Index top = mine.begin; top < mine.end; top += height) {
      checkpoint();
      body(task, Range{top, std::min(top + height, mine.end)});
    }
  });
}

template <class Value>
std::pair<double, double> StridedMatrix::copy_to(Value* destination) const {
  const int tasks = threads_for(0.5 * rows_ * features_);
  std::vector<double> highs(tasks);
  std::vector<double> lows(tasks, kInfinity);
  for_tiles(tasks, [&](int task, Range tile) {
    const auto note = [&](const Value* values, Index count) {
      const auto [high, low] = magnitude_range(values, count);
      highs[task] = std::max(highs[task], high);
      lows[task] = std::min(lows[task], low);
    };
    Value* const corner = destination + tile.begin * features_;
    if (is_by_rows()) {
      read_rows(tile, corner);
      return note(corner, tile.size() * features_);
    }
    Value columns[kTileEntries];
    in_chunks<kTileColumns>(0, features_, [&](auto width, Index left) {
      read_columns(tile, {left, left + width}, columns);
      note(columns, width * tile.size());
      for (Index i = 0; i < tile.size(); ++i) {
        Value entries[width];
        for (int j = 0; j < width; ++j) entries[j] = columns[j * tile.size() + i];
        std::copy_n(entries, width, corner + i * features_ + left);
      }
    });
  });
  return {std::ranges::max(highs), std::ranges::min(lows)};
}

Vector StridedMatrix::multiply(const Vector& weights, Index outputs) const {
  const auto table = as_table(weights, outputs);
  Vector result(rows_ * outputs);
  for_tiles(threads_for(0.25 * rows_ * features_ * (1 + outputs)), [&](int, Range tile) {
    if (is_by_rows()) {
      Vector rows(tile.size() * features_);
      read_rows(tile, rows.data());
      const Design design(Dense<double>{rows.data(), features_}, tile.size(), features_, true);
      result.segment(tile.begin * outputs, tile.size() * outputs) =
          design.multiply(weights, outputs);
      return;
    }
    Matrix columns(tile.size(), kTileColumns);
    Matrix sums = table.row(features_).replicate(tile.size(), 1);
    in_chunks<kTileColumns>(0, features_, [&](auto width, Index left) {
      read_columns(tile, {left, left + width}, columns.data());
      for (Index k = 0; k < outputs; ++k) {
        const Eigen::Vector<double, width> some = table.col(k).segment(left, width);
        sums.col(k).noalias() += columns.leftCols<width>().lazyProduct(some);
      }
    });
    as_table(result, outputs).middleRows(tile.begin, tile.size()) = sums;
  });
  return result;
}

template std::pair<double, double> StridedMatrix::copy_to(double*) const;
template std::pair<double, double> StridedMatrix::copy_to(float*) const;

}  // namespace sgfast
