#include "bindings/bindings.hpp"
#include "data/categories.hpp"
#include "data/columns.hpp"
#include "data/gram.hpp"
#include "data/widening.hpp"
#include "linalg/factor.hpp"
#include "losses/against_rest.hpp"
#include "losses/classes.hpp"
#include "losses/dead_zone.hpp"
#include "problems/hessian_builder.hpp"
#include "problems/running_moments.hpp"
#include "solvers/batch_solver.hpp"
#include "solvers/gram_lasso.hpp"
#include "solvers/stochastic_solver.hpp"

namespace sgfast {
namespace {

Targets as_targets(const Array<double>& table) {
  return {table.data(), table.shape(0), table.shape(1)};
}

Matrix scatter_of(const Design& design, const VectorView& weights, const Vector& origin,
                  const Array<double>& targets) {
  const py::gil_scoped_release release;
  return scatter(design, weights, origin, as_targets(targets));
}

auto residual_sums_of(const Design& design, const VectorView& weights, const Vector& parameters,
                      const Array<double>& targets) {
  const py::gil_scoped_release release;
  auto [products, squares] = residual_sums(design, weights, parameters, as_targets(targets));
  return std::pair(std::move(products), std::move(squares));
}

// The first eliminated feature, and the parts of a Gram.
auto bordered_gram(const Design& design, const VectorView& weights, const Vector& shift) {
  const Range levels = eliminable_features(design);
  const Indices core = features_outside(levels, design.features());
  Gram sums = gram(design, weights, {core, shift(core), levels});
  mirror_lower(sums.core);
  return std::tuple(levels.begin, std::move(sums.core), std::move(sums.border),
                    std::move(sums.diagonal));
}

// The rank is known only where the rows had to resolve the factor, which then has no ridge.
auto factor_and_rank(LinearObjective& objective, const Vector& shift, Matrix sums) {
  const auto factor = factor_sums(objective, shift, std::move(sums));
  std::optional<Index> rank;
  if (factor->core.ridge == 0) rank = (factor->core.scale.array() > 0).count() - factor->intercept;
  return std::pair(std::shared_ptr<Preconditioner>(factor), rank);
}

auto gram_lasso(const Eigen::Ref<const Matrix>& products, const Vector& sizes,
                const RowMatrix& cross, const Vector& squares, const Vector& x0,
                const Vector& strengths, const Vector& l2, const Vector& l1, double tolerance,
                bool is_positive) {
  auto [x, values, gaps, rounds] =
      solve_each({products, sizes, cross, squares, l2, l1, is_positive}, x0, strengths, tolerance);
  return std::tuple(std::move(x), std::move(values), std::move(gaps), std::move(rounds));
}

// Adds features that no row so far has stored. Both lists increase, and the second holds the first.
void make_room(const std::vector<std::pair<StochasticState*, RunningMoments*>>& streams,
               const Array<Index>& old_features, const Array<Index>& new_features, bool intercept) {
  const Widening widening(as_span(old_features), as_span(new_features));
  for (const auto& [state, moments] : streams) {
    widening.apply(moments->mean, 1);
    widening.apply(moments->variance, 1);
    widening.apply(moments->is_centred, 1);
    const Index outputs =
        state->iterate.size() / (old_features.size() + static_cast<Index>(intercept));
    for (Vector* table : {&state->iterate, &state->velocity, &state->weighted_sum}) {
      if (table->size() > 0) widening.apply(*table, outputs);
    }
  }
}

}  // namespace

void bind_estimators(py::module_& module) {
  module.def("scatter", scatter_of);
  module.def("residual_sums", residual_sums_of);
  module.def("gram_product", gram_product, ReleaseGil());
  module.def("column_moments", column_moments, ReleaseGil());
  module.def("bordered_gram", bordered_gram, ReleaseGil());
  module.def("row_gram", row_gram, ReleaseGil());
  module.attr("largest_factor") = kLargestFactor;
  py::class_<Factor>(module, "Cholesky")
      .def(py::init([](const Eigen::Ref<const Matrix>& lower, const Vector& sizes) {
        return cholesky(lower, sizes, 0);
      }))
      .def("least_eigenvalue", [](const Factor& factor) { return factor.weakest().eigenvalue; })
      .def("lower", &Factor::unscaled_lower)
      .def("solve", &Factor::solve_rows, ReleaseGil());
  module.def("factor_sums", factor_and_rank, ReleaseGil());
  module.def("centring_shift", &ColumnMoments::shift);
  module.def("restart_from", &BatchSolver::restart_from, ReleaseGil());
  module.def("gram_lasso", gram_lasso, ReleaseGil());
  module.def("dead_zone_loss", [](bool is_residual, double edge, double knee, double reach) {
    return dead_zone_loss({is_residual, edge, knee, reach});
  });
  module.def("against_rest_loss",
             [](const std::shared_ptr<Loss>& binary, double other_target, Index first, Index end) {
               return against_rest_loss(binary, other_target, {first, end});
             });
  module.def("class_probabilities", class_probabilities, ReleaseGil());
  module.def("best_classes", best_classes, ReleaseGil());
  module.def("make_room", make_room, ReleaseGil());
  py::class_<RunningMoments>(module, "RunningMoments")
      .def(py::init<Vector, Vector, RunningMoments::Flags>(), py::arg("mean"), py::arg("variance"),
           py::arg("is_centred"))
      .def_readonly("mean", &RunningMoments::mean)
      .def_readonly("variance", &RunningMoments::variance)
      .def_readonly("is_centred", &RunningMoments::is_centred)
      .def("absorb", &RunningMoments::absorb, ReleaseGil())
      .def("squares", &RunningMoments::squares)
      .def("metric", &RunningMoments::metric, ReleaseGil());
}

}  // namespace sgfast
