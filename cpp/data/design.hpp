// The design matrix: the caller's X, or some of its rows, with a last column of ones if there is an
// intercept. It copies no data.
#pragma once

#include <functional>
#include <memory>

#include "data/storage.hpp"

namespace sgfast {

// Two totals over a sweep's blocks.
using Sums = Eigen::Array2d;
using BlockVisitor = std::function<Sums(Range rows, double* values)>;

class Design {
 public:
  Design(Storage storage, Index rows, Index features, bool intercept);

  // A view of some rows, which may repeat.
  Design select(Indices rows) const;

  Index rows() const { return rows_; }
  Index features() const { return features_; }
  bool intercept() const { return intercept_; }
  Index columns() const { return features_ + static_cast<Index>(intercept_); }
  bool is_sparse() const;
  // The mean number of stored entries in a row.
  double row_length() const { return row_length_; }
  // The cost of one product with a vector, in the units of threads_for.
  double work() const;
  // How many rows ahead a loop in random order should prefetch.
  Index lookahead() const;

  // Calls function(rows), where rows[i] is a DenseRow or a SparseRow.
  template <class Function>
  decltype(auto) visit(Function&& function) const {
    const Index* const selection = selection_ ? selection_->data() : nullptr;
    return std::visit(
        [&](auto stored) { return function(Rows<decltype(stored)>{stored, selection}); }, storage_);
  }

  // One threaded pass that reads each row once. For each block of rows, `visitor` receives the
  // block of A * weights and may overwrite it with a block of R; `transposed` becomes A' R. Either
  // product is skipped if its pointer is null. All hold `outputs` adjacent entries a row.
  Sums sweep(const Vector* weights, Index outputs, const BlockVisitor& visitor,
             Vector* transposed) const;

  // Makes sweeps visit long blocks on the calling thread, between two threaded products.
  void visit_serially(bool serially) { visits_serially_ = serially; }

  Vector multiply(const Vector& weights, Index outputs = 1) const;
  Vector multiply_transposed(const VectorView& values, Index outputs = 1) const;

 private:
  Sums fused_sweep(const Vector* weights, Index outputs, const BlockVisitor& visitor,
                   Vector* transposed) const;

  Storage storage_;
  std::shared_ptr<const Indices> selection_;
  Index rows_;
  Index features_;
  bool intercept_;
  double row_length_;
  bool visits_serially_ = false;
};

}  // namespace sgfast
