#include "bindings/bindings.hpp"
#include "pieces/piecewise_models.hpp"
#include "solvers/gradient_descent.hpp"
#include "solvers/iterative_refinement.hpp"
#include "solvers/lbfgs.hpp"
#include "solvers/newton.hpp"
#include "solvers/newton_cg.hpp"
#include "solvers/newton_decrement.hpp"
#include "solvers/prox_newton.hpp"
#include "solvers/regularised_newton.hpp"
#include "solvers/row_gradient.hpp"
#include "solvers/sdca.hpp"
#include "solvers/stochastic_gradient.hpp"
#include "solvers/uneven_decay.hpp"
#include "solvers/variance_reduced.hpp"

namespace sgfast {
namespace {

using KeepObjective = py::keep_alive<1, 2>;
using KeepState = py::keep_alive<1, 3>;
using SharedPreconditioner = std::shared_ptr<Preconditioner>;
constexpr auto kCopy = py::return_value_policy::copy;

std::unique_ptr<StochasticGradient> scaled_gradient(Objective& objective, StochasticState& state,
                                                    Sampler sampler, DiagonalScaling scaling,
                                                    bool is_sparse) {
  auto solver = std::make_unique<StochasticGradient>(objective, state, std::move(sampler),
                                                     StochasticOptions(), nullptr, 0, false);
  solver->scale_diagonally(std::move(scaling), is_sparse);
  return solver;
}

void bind_batch_solvers(py::module_& module) {
  py::class_<Preconditioning>(module, "Preconditioning")
      .def(py::init<Approximation, SharedPreconditioner>());
  py::class_<BatchSolver>(module, "BatchSolver")
      .def(
          "advance",
          [](BatchSolver& solver, double relative, double absolute) {
            solver.advance({relative, absolute});
          },
          ReleaseGil())
      .def_property_readonly("x", [](const BatchSolver& solver) { return solver.point().x; })
      .def_property_readonly("gradient",
                             [](const BatchSolver& solver) { return solver.point().gradient; })
      .def_property_readonly(
          "gradient_norm", [](const BatchSolver& solver) { return solver.point().gradient.norm(); })
      .def_property_readonly("value", &BatchSolver::value)
      .def_property_readonly("stalled", &BatchSolver::stalled)
      .def_readonly("updates", &BatchSolver::updates)
      .def_readonly("estimate", &BatchSolver::estimate)
      .def_readonly("gap", &BatchSolver::gap)
      .def_readonly("unconfirmed_gap", &BatchSolver::unconfirmed_gap)
      .def_readonly("gap_rests_on_penalty", &BatchSolver::gap_rests_on_penalty)
      .def_readonly("masked", &BatchSolver::masked);
  py::class_<Newton, BatchSolver>(module, "Newton")
      .def(py::init<Objective&, Vector>(), KeepObjective());
  py::class_<NewtonCG, BatchSolver>(module, "NewtonCG")
      .def(py::init<Objective&, Vector, Preconditioning, double, Index>(), KeepObjective());
  py::class_<LBFGS, BatchSolver>(module, "LBFGS")
      .def(py::init<Objective&, Vector, Preconditioning, Index, double>(), KeepObjective());
  py::class_<ProxNewton, BatchSolver>(module, "ProxNewton")
      .def(py::init([](LinearObjective& objective, const Vector& x0, bool is_positive) {
             return std::make_unique<ProxNewton>(objective, row_models(objective), x0, is_positive);
           }),
           KeepObjective())
      .def(py::init([](PiecewiseObjective& objective, const Vector& x0, bool is_positive) {
             return std::make_unique<ProxNewton>(
                 objective, std::make_unique<PiecewiseModels>(objective), x0, is_positive);
           }),
           KeepObjective());
  py::class_<IterativeRefinement, BatchSolver>(module, "IterativeRefinement")
      .def(py::init<LinearObjective&, Vector, SharedPreconditioner>(), KeepObjective());
  py::class_<RegularisedNewton, BatchSolver>(module, "RegularisedNewton")
      .def(py::init<Objective&, Vector, Preconditioning, bool, double, Index>(), KeepObjective())
      .def("leave_saddle", &RegularisedNewton::leave_saddle, ReleaseGil());

  py::class_<Decrement>(module, "Decrement")
      .def_readonly("gap", &Decrement::gap)
      .def_readonly("step", &Decrement::step);
  module.def("newton_decrement", newton_decrement, ReleaseGil());

  py::class_<GradientDescent>(module, "GradientDescent")
      .def(py::init<Objective&, Vector, SharedPreconditioner, bool, double>(), KeepObjective())
      .def(
          "advance",
          [](GradientDescent& solver, const Array<double>& steps) {
            solver.advance(as_span(steps));
          },
          ReleaseGil())
      .def_property_readonly("x", &GradientDescent::x, kCopy)
      .def_readonly("updates", &GradientDescent::updates)
      .def_readonly("diverged", &GradientDescent::diverged);
}

void bind_stochastic_solvers(py::module_& module) {
  py::class_<Sampler>(module, "Sampler")
      .def(py::init<Index, bool, std::uint64_t>())
      .def("draw", [](Sampler& sampler, Index count) {
        return Array<Index>(count, sampler.draw(count).data());
      });
  py::class_<StochasticState>(module, "StochasticState")
      .def(py::init<Vector, Vector, Vector, double, Index>(), py::arg("iterate"),
           py::arg("velocity") = Vector(), py::arg("weighted_sum") = Vector(),
           py::arg("total_weight") = 0, py::arg("updates") = 0)
      .def_property_readonly("x", &StochasticState::x)
      .def_readonly("iterate", &StochasticState::iterate)
      .def_readonly("velocity", &StochasticState::velocity)
      .def_readonly("weighted_sum", &StochasticState::weighted_sum)
      .def_readonly("total_weight", &StochasticState::total_weight)
      .def_readonly("updates", &StochasticState::updates);
  py::class_<StochasticOptions>(module, "StochasticOptions")
      .def(py::init<std::optional<double>, bool>());
  py::class_<StochasticSolver>(module, "StochasticSolver")
      .def(
          "advance",
          [](StochasticSolver& solver, const Array<double>& steps,
             const Array<Index>& batch_sizes) {
            solver.advance(as_span(steps), as_span(batch_sizes));
          },
          ReleaseGil())
      .def("finish", &StochasticSolver::finish, ReleaseGil())
      .def_property_readonly("x", py::cpp_function(&StochasticSolver::x, ReleaseGil()))
      .def_property_readonly("updates", &StochasticSolver::updates)
      .def_readonly("diverged", &StochasticSolver::diverged);
  py::class_<StochasticGradient, StochasticSolver>(module, "StochasticGradient")
      .def(py::init<Objective&, StochasticState&, Sampler, StochasticOptions, SharedPreconditioner,
                    double, bool>(),
           KeepObjective(), KeepState())
      .def("drop_anchor", &StochasticGradient::drop_anchor, ReleaseGil());
  py::class_<DiagonalScaling>(module, "DiagonalScaling")
      .def(py::init<double, double, bool, double, Vector, Vector>());
  module.def("scaled_gradient", scaled_gradient, py::keep_alive<0, 1>(), py::keep_alive<0, 2>());
  py::class_<UnevenDecay, StochasticSolver>(module, "UnevenDecay")
      .def(py::init<LinearObjective&, StochasticState&, Sampler, StochasticOptions, RowMetric>(),
           KeepObjective(), KeepState());
  py::class_<RowGradient, StochasticSolver>(module, "RowGradient")
      .def(py::init<LinearObjective&, StochasticState&, Sampler, StochasticOptions, RowMetric,
                    Index, double>(),
           KeepObjective(), KeepState())
      .def_property_readonly("is_lazy", &RowGradient::is_lazy);

  py::class_<VarianceReduced>(module, "VarianceReduced")
      .def(py::init<LinearObjective&, Vector, RowMetric, bool, std::uint64_t>(), KeepObjective())
      .def("advance", &VarianceReduced::advance, ReleaseGil())
      .def_property_readonly("x", &VarianceReduced::x, kCopy)
      .def_property_readonly("epoch_length", &VarianceReduced::epoch_length)
      .def_property_readonly("smoothness", &VarianceReduced::smoothness)
      .def_readonly("updates", &VarianceReduced::updates)
      .def_readonly("diverged", &VarianceReduced::diverged);
  py::class_<SDCA>(module, "SDCA")
      .def(py::init<LinearObjective&, Vector, std::uint64_t>(), KeepObjective())
      .def(
          "advance",
          [](SDCA& solver, Index count, double relative, double absolute) {
            solver.advance(count, {relative, absolute});
          },
          ReleaseGil())
      .def("survey", &SDCA::survey, ReleaseGil())
      .def_property_readonly("x", &SDCA::x)
      .def_property_readonly("is_surveyed", &SDCA::is_surveyed)
      .def_readonly("updates", &SDCA::updates)
      .def_readonly("value", &SDCA::value)
      .def_readonly("gap", &SDCA::gap);
}

}  // namespace

void bind_solvers(py::module_& module) {
  bind_batch_solvers(module);
  bind_stochastic_solvers(module);
}

}  // namespace sgfast
