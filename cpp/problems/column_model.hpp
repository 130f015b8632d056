// What the models that work through copies of the columns share.
#pragma once

#include "base/parallel.hpp"
#include "data/row_kernels.hpp"
#include "problems/implicit_model.hpp"

namespace sgfast {

constexpr Index kColumnOverhead = 40;  // The wait for its first entry, in entries.

// Calls body(entries), without the row numbers if the column has all the `rows`.
template <class Value, class Body>
auto with_entries(SparseRow<Value, std::uint32_t> column, Index rows, Body body) {
  if (column.size < rows) return body(column);
  return body(DenseRow<Value>{column.values, column.size});
}

// B = A' D A. The subclasses keep, in a state vector, what they need of A p.
class ColumnModel : public ImplicitModel {
 public:
  void reset() override { state_.setZero(); }
  double product(Index j) const override {
    count_pass(j);
    return read(j, state_);
  }
  double cost(Index j) const final { return lengths_[j / classes] + kColumnOverhead; }
  void move(Index j, double amount) override { write(j, amount, state_); }

 protected:
  ColumnModel(LinearObjective& objective, ColumnCache& cache, const Indices& features,
              Index state_size)
      : columns_(cache.columns(features)),
        rows_(objective.samples()),
        objective_(objective),
        state_(state_size) {
    frame = {features, cache.shift()(features), {}};
    sweep_share = 1e-6;
    classes = objective.outputs();
    has_uneven_costs = objective.design().is_sparse();
    diagonal.resize(std::ssize(columns_) * classes);
    for (const StoredColumn& column : columns_) lengths_.push_back(column.size);
  }

  virtual double read(Index j, const Vector& state) const = 0;
  virtual void write(Index j, double amount, Vector& state) const = 0;

  // Calls body(task, n) for each coordinate(n). Columns differ widely in length, so the tasks get
  // equal shares of the entries.
  template <class Coordinate, class Body>
  void share_out(Index count, Coordinate coordinate, Body body) const {
    Indices starts(count + 1);
    for (Index n = 0; n < count; ++n)
      starts[n + 1] = starts[n] + static_cast<Index>(cost(coordinate(n)));
    const int tasks = threads_for(starts.back());
    parallel(tasks, [&](int task) {
      const Range mine = share(starts.back(), task, tasks);
      for (Index n = std::ranges::lower_bound(starts, mine.begin) - starts.begin();
           starts[n] < mine.end; ++n)
        body(task, n);
    });
  }

  void multiply_face(const Face& face, const Vector& v, Vector& result) override {
    checkpoint();
    const auto coordinate = [&](Index n) { return face.coordinates[n]; };
    std::vector<Vector> states(thread_limit());
    share_out(v.size(), coordinate, [&](int task, Index n) {
      if (states[task].size() == 0) states[task].setZero(state_.size());
      write(coordinate(n), v[n], states[task]);
    });
    for (const Vector& state : std::span(states).subspan(1)) {
      if (state.size() > 0) states[0] += state;
    }
    result = face.l2.cwiseProduct(v);
    share_out(v.size(), coordinate,
              [&](int, Index n) { result[n] += read(coordinate(n), states[0]); });
    for (const Index j : face.coordinates) count_pass(j);
  }

  std::vector<StoredColumn> columns_;
  Indices lengths_;  // How many entries of each column a visit reads.
  Index rows_;
  LinearObjective& objective_;

 private:
  void count_pass(Index j) const {
    objective_.passes +=
        lengths_[j / classes] / (rows_ * classes * (objective_.design().row_length() + 1));
  }

  Vector state_;
};

}  // namespace sgfast
