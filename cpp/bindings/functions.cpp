// The user's own functions and losses, which the core calls back.
#include "bindings/bindings.hpp"
#include "losses/nonconvex.hpp"
#include "problems/function_objective.hpp"
#include "problems/linear_objective.hpp"

namespace sgfast {
namespace {

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;

// The user gets arrays of their own, which they may keep or change.
Array<double> copy_for_python(const Vector& x) {
  Array<double> copy(x.size());
  Vector::Map(copy.mutable_data(), x.size()) = x;
  return copy;
}

py::object copy_for_python(UserFunction::Batch rows) {
  if (!rows) return py::none();
  return Array<Index>(std::ssize(*rows), rows->data());
}

void copy_from_python(const Doubles& array, Vector& result) {
  result = Vector::Map(array.data(), array.size());
}

// A Python object that a solver may copy and drop without the GIL.
std::shared_ptr<py::object> shared_without_gil(py::object object) {
  return {new py::object(std::move(object)), [](const py::object* held) {
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

// evaluate(x, rows) returns (value, gradient), and hessian(x, rows) returns None, a matrix, or a
// function that multiplies by one. Both have checked what the user's code returned.
class PythonFunction final : public UserFunction {
 public:
  PythonFunction(py::object evaluate, py::object hessian)
      : evaluate_(std::move(evaluate)), hessian_(std::move(hessian)) {}

  double evaluate(const Vector& x, Batch rows, Vector& gradient) override {
    const py::gil_scoped_acquire gil;
    const py::tuple result = evaluate_(copy_for_python(x), copy_for_python(rows));
    if (py::isinstance<py::array_t<float>>(result[1])) {
      precision = std::numeric_limits<float>::epsilon();
    }
    copy_from_python(Doubles(result[1]), gradient);
    return result[0].cast<double>();
  }

  std::optional<FunctionCurvature::Hessian> hessian(const Vector& x, Batch rows) override {
    const py::gil_scoped_acquire gil;
    const py::object given = hessian_(copy_for_python(x), copy_for_python(rows));
    if (given.is_none()) return std::nullopt;
    if (py::isinstance<py::array>(given)) return given.cast<Matrix>();
    return VectorMap([multiply = shared_without_gil(given)](const Vector& v, Vector& result) {
      const py::gil_scoped_acquire gil;
      copy_from_python(Doubles((*multiply)(copy_for_python(v))), result);
    });
  }

 private:
  py::object evaluate_;
  py::object hessian_;
};

// derivatives(z, y) returns three checked arrays.
std::shared_ptr<Loss> python_loss(py::object derivatives) {
  return interpreted_loss([derivatives = shared_without_gil(std::move(derivatives))](
                              Block block, double* value, double* slope, double* curvature) {
    const py::gil_scoped_acquire gil;
    const py::tuple results = (*derivatives)(Array<double>(block.rows, block.prediction),
                                             Array<double>(block.rows, block.target));
    for (int order = 0; double* const destination : {value, slope, curvature}) {
      const Doubles source(results[order++]);
      if (destination != nullptr) std::copy_n(source.data(), block.rows, destination);
    }
  });
}

// SciPy has made a capsule of the ctypes function, Numba cfunc or LowLevelCallable.
std::shared_ptr<Loss> capsule_loss(const py::capsule& capsule) {
  return compiled_loss(reinterpret_cast<RowCallback>(capsule.get_pointer()));
}

}  // namespace

void bind_functions(py::module_& module) {
  module.def("python_loss", python_loss);
  module.def("capsule_loss", capsule_loss);
  module.def("is_convex_so_far", [](const Objective& objective) {
    const auto* const linear = dynamic_cast<const LinearObjective*>(&objective);
    return linear != nullptr && is_convex_so_far(linear->loss());
  });

  py::class_<FunctionObjective, Objective>(module, "FunctionObjective")
      .def(py::init([](py::object evaluate, py::object hessian, const Vector& x0, Index samples,
                       std::uint64_t seed) {
        return std::make_unique<FunctionObjective>(
            std::make_unique<PythonFunction>(std::move(evaluate), std::move(hessian)), x0, samples,
            seed);
      }));
}

}  // namespace sgfast
