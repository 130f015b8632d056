#include "bindings/bindings.hpp"
#include "losses/nonconvex.hpp"
#include "problems/row_metric.hpp"
#include "problems/sparse_batch.hpp"

namespace sgfast {
namespace {

using OptionalArray = std::optional<Array<double>>;

std::unique_ptr<LinearObjective> linear_objective(const Design& design,
                                                  const std::shared_ptr<Loss>& loss,
                                                  const Array<double>& target,
                                                  const OptionalArray& weight,
                                                  const OptionalArray& offset, std::uint64_t seed) {
  const Samples samples{target.data(), weight ? weight->data() : nullptr,
                        offset ? offset->data() : nullptr};
  return std::make_unique<LinearObjective>(design, loss, samples, seed);
}

Point point_at(Objective& objective, const Vector& x) {
  Point point;
  point.x = x;
  objective.evaluate(point);
  return point;
}

// Each row's loss, and its slopes and curvatures.
std::tuple<Vector, Vector, Vector> evaluate_loss(const Loss& loss, const Vector& target,
                                                 const Vector& prediction) {
  Vector value(target.size());
  Vector slope(prediction.size());
  Vector curvature(prediction.size());
  for (Index first = 0; first < target.size(); first += kBlockRows) {
    const Index entry = first * loss.outputs();
    const Block block{std::min(kBlockRows, target.size() - first), &target[first],
                      &prediction[entry]};
    loss.evaluate(block, &value[first], &slope[entry]);
    loss.curvature(block, &curvature[entry]);
  }
  return {std::move(value), std::move(slope), std::move(curvature)};
}

void bind_losses(py::module_& module) {
  py::class_<Loss, std::shared_ptr<Loss>>(module, "Loss")
      .def("evaluate", evaluate_loss, ReleaseGil());
  module.def("squared_loss", squared_loss);
  module.def("huber_loss", huber_loss);
  module.def("logistic_loss", logistic_loss);
  module.def("softmax_loss", softmax_loss);
  module.def("tweedie_loss", tweedie_loss);
  module.def("sigmoid_squared_loss", sigmoid_squared_loss);
  module.def("hinge_loss", hinge_loss);
  module.def("squared_hinge_loss", squared_hinge_loss);
}

void bind_preconditioners(py::module_& module) {
  py::enum_<Approximation>(module, "Approximation")
      .value("NONE", Approximation::kNone)
      .value("DIAGONAL", Approximation::kDiagonal)
      .value("SAMPLED_FACTOR", Approximation::kSampledFactor)
      .value("EXACT_FACTOR", Approximation::kExactFactor)
      .value("HEAVY_ROWS", Approximation::kHeavyRows)
      .value("KERNEL_FACTOR", Approximation::kKernelFactor);
  py::class_<Preconditioner, std::shared_ptr<Preconditioner>>(module, "Preconditioner")
      .def(py::init<>())
      .def("apply", [](const Preconditioner& preconditioner, const Vector& gradient) {
        Vector result;
        preconditioner.apply(gradient, result);
        return result;
      });
  py::class_<GivenInverse, Preconditioner, std::shared_ptr<GivenInverse>>(module, "GivenInverse")
      .def(py::init<Matrix>());
  py::class_<RowMetric, Preconditioner, std::shared_ptr<RowMetric>>(module, "RowMetric")
      .def(py::init<Vector, Vector>())
      .def_static(
          "standardising",
          [](LinearForm& objective, double curvature) {
            return RowMetric::standardising(objective, objective.moments(), curvature);
          },
          ReleaseGil())
      .def("largest_decay", &RowMetric::largest_decay)
      .def_property_readonly("scale", &RowMetric::scale)
      .def_property_readonly("shift", &RowMetric::shift);
  module.def("typical_entries", typical_entries, ReleaseGil());
}

}  // namespace

void bind_problems(py::module_& module) {
  bind_losses(module);
  bind_preconditioners(module);

  py::class_<Point>(module, "Point")
      .def_readonly("x", &Point::x)
      .def_readonly("value", &Point::value)
      .def_readonly("gradient", &Point::gradient)
      .def_readonly("predictions", &Point::predictions);

  py::class_<Curvature, std::shared_ptr<Curvature>>(module, "Curvature")
      .def("matrix", &Curvature::matrix, ReleaseGil())
      .def(
          "multiply",
          [](Curvature& curvature, const Vector& v) {
            Vector result;
            curvature.multiply(v, result);
            return result;
          },
          ReleaseGil())
      .def(
          "approximate",
          [](Curvature& curvature, Approximation kind, double damping) {
            return std::const_pointer_cast<Preconditioner>(curvature.approximate(kind, damping));
          },
          ReleaseGil());

  py::class_<Objective>(module, "Objective")
      .def_property_readonly("size", &Objective::size)
      .def_property_readonly("samples", &Objective::samples)
      .def_readwrite("passes", &Objective::passes)
      .def("evaluate", point_at, ReleaseGil())
      .def("batch_gradient",
           [](Objective& objective, const Vector& x, const Array<Index>& rows) {
             Vector gradient;
             objective.batch_gradient(x, as_span(rows), gradient);
             return gradient;
           })
      .def("curvature", &Objective::curvature, py::keep_alive<0, 1>());

  py::class_<LinearForm, Objective>(module, "LinearForm")
      .def("set_penalty", &LinearForm::set_penalty)
      .def("mean_curvature", &LinearForm::mean_curvature, ReleaseGil())
      .def("moments", &LinearForm::moments, ReleaseGil());
  py::class_<LinearObjective, LinearForm>(module, "LinearObjective")
      .def(py::init(&linear_objective), py::arg("design"), py::arg("loss"),
           py::arg("target").noconvert(), py::arg("weight").noconvert(),
           py::arg("offset").noconvert(), py::arg("seed"), py::keep_alive<1, 2>(),
           py::keep_alive<1, 4>(), py::keep_alive<1, 5>(), py::keep_alive<1, 6>())
      .def("value", &LinearObjective::value, ReleaseGil())
      .def("curvature_at_constant", &LinearObjective::curvature_at_constant, ReleaseGil())
      .def("set_moments", &LinearObjective::set_moments)
      .def("predictions", &LinearObjective::predictions, ReleaseGil());
}

}  // namespace sgfast
