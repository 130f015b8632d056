#include <numeric>

#include "bindings/bindings.hpp"
#include "data/columns.hpp"
#include "data/gram.hpp"
#include "linalg/factor.hpp"
#include "losses/dead_zone.hpp"
#include "solvers/batch_solver.hpp"
#include "solvers/gram_lasso.hpp"

namespace sgfast {
namespace {

Matrix shifted_gram(const Design& design, const Vector& weights, const Vector& shift) {
  Frame frame{Indices(design.features()), shift, {}};
  std::iota(frame.features.begin(), frame.features.end(), 0);
  return gram(design, weights, frame).core.selfadjointView<Eigen::Lower>();
}

}  // namespace

void bind_estimators(py::module_& module) {
  module.def("shifted_gram", shifted_gram, ReleaseGil());
  module.def("row_gram", row_gram, ReleaseGil());
  py::class_<Factor>(module, "Cholesky")
      .def(py::init(
          [](const Matrix& lower, const Vector& sizes) { return cholesky(lower, sizes, 0); }))
      .def("least_eigenvalue", [](const Factor& factor) { return factor.weakest().eigenvalue; })
      .def("solve", &Factor::solve_rows, ReleaseGil());
  module.def("centring_shift", &ColumnMoments::shift);
  module.def("restart_from", &BatchSolver::restart_from, ReleaseGil());
  py::class_<GramLasso>(module, "GramLasso")
      .def(py::init<Matrix, Vector>())
      .def("solve", &GramLasso::solve, ReleaseGil())
      .def_property_readonly("x", [](const GramLasso& solver) { return solver.x; })
      .def_readonly("value", &GramLasso::value)
      .def_readonly("gap", &GramLasso::gap);
  module.def("dead_zone_loss", [](bool is_residual, double edge, double knee, double reach) {
    return dead_zone_loss({is_residual, edge, knee, reach});
  });
}

}  // namespace sgfast
