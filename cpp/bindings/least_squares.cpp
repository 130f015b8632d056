#include "bindings/bindings.hpp"
#include "solvers/levenberg_marquardt.hpp"

namespace sgfast {
namespace {

// The package wraps the user's functions, so these return float64 arrays of the right shape.
class PythonResiduals final : public Residuals {
 public:
  PythonResiduals(py::function residuals, std::optional<py::function> jacobian, Vector lower,
                  Vector upper)
      : Residuals(std::move(lower), std::move(upper)),
        residuals_(std::move(residuals)),
        jacobian_(std::move(jacobian)) {}

  View at(const Vector& x) override {
    const py::gil_scoped_acquire gil;
    latest_ = py::none();  // The call can reuse that memory.
    const Array<double> values = residuals_(Array<double>(x.size(), x.data()));
    latest_ = values;
    return {values.data(), values.size()};
  }

  bool differentiate(const Vector& x, Matrix& jacobian) override {
    if (!jacobian_) return false;
    const py::gil_scoped_acquire gil;
    const py::array_t<double> values = (*jacobian_)(Array<double>(x.size(), x.data()));
    const auto entries = values.unchecked<2>();
    parallel_ranges(jacobian.rows(), 0.25 * jacobian.size(), [&](Range rows) {
      for (Index begin = rows.begin; begin < rows.end; begin += kBlockRows) {
        const Index end = std::min(begin + kBlockRows, rows.end);
        for (Index j = 0; j < jacobian.cols(); ++j) {
          for (Index i = begin; i < end; ++i) jacobian(i, j) = entries(i, j);
        }
      }
    });
    return true;
  }

 private:
  py::function residuals_;
  std::optional<py::function> jacobian_;
  py::object latest_;
};

}  // namespace

void bind_least_squares(py::module_& module) {
  py::class_<Fit>(module, "Fit")
      .def_readonly("residuals", &Fit::residuals)
      .def_property_readonly("value", &Fit::value);
  py::class_<PythonResiduals>(module, "Residuals")
      .def(py::init<py::function, std::optional<py::function>, Vector, Vector>())
      .def("fit",
           [](PythonResiduals& residuals, const Vector& x) {
             Fit fit;
             residuals.evaluate(x, fit);
             return fit;
           })
      .def(
          "gradient",
          [](PythonResiduals& residuals, const Fit& fit) {
            return Vector(Jacobian::accurate(residuals, fit).columns.transpose() * fit.residuals);
          },
          ReleaseGil())
      .def(
          "gauss_newton_matrix",
          [](PythonResiduals& residuals, const Fit& fit) {
            const Matrix columns = Jacobian::accurate(residuals, fit).columns;
            return Matrix(columns.transpose() * columns);
          },
          ReleaseGil())
      .def(
          "spread",
          [](PythonResiduals& residuals, const Fit& fit) {
            Indices undetermined;
            Matrix spread = GaussNewtonModel::spread(
                residuals, fit, Jacobian::accurate(residuals, fit), undetermined);
            return std::pair(std::move(spread), undetermined);
          },
          ReleaseGil());

  using Solver = LevenbergMarquardt;
  py::class_<Solver>(module, "LevenbergMarquardt")
      .def(py::init<PythonResiduals&, Fit, double, double, bool>(), py::keep_alive<1, 2>())
      .def("advance", &Solver::advance, ReleaseGil())
      .def_property_readonly("x", [](const Solver& solver) { return solver.fit().x; })
      .def_property_readonly("value", [](const Solver& solver) { return solver.fit().value(); })
      .def_property_readonly("gap", &Solver::gap)
      .def_readonly("updates", &Solver::updates)
      .def_readonly("gradient_norm", &Solver::gradient_norm)
      .def_readonly("finished", &Solver::finished)
      .def_readonly("idle", &Solver::idle)
      .def_readonly("dependent", &Solver::dependent)
      .def_readonly("suspect", &Solver::suspect);
}

}  // namespace sgfast
