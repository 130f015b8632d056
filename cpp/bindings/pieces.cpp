#include "bindings/bindings.hpp"
#include "data/categories.hpp"
#include "pieces/fingerprint.hpp"
#include "pieces/piecewise_objective.hpp"

namespace sgfast {
namespace {

// Questions and replies travel between processes, as tuples of arrays.
auto fields(Question& question) {
  HessianPlan& plan = question.hessian;
  return std::tie(question.topic, question.x, question.direction, question.step, question.anchor,
                  question.gap, question.probe, question.directions, plan.form, plan.features,
                  plan.damping, plan.single_precision, plan.fraction, plan.eliminated.begin,
                  plan.eliminated.end);
}
auto fields(Reply& reply) { return std::tie(reply.scalars, reply.vector, reply.sums); }
auto fields(ColumnMoments& moments) {
  return std::tie(moments.total, moments.mean, moments.spread, moments.stored);
}

template <class Message>
auto pickled_by_fields() {
  return py::pickle(
      [](Message& message) {
        const auto pack = [](const auto&... field) { return py::make_tuple(field...); };
        return py::tuple(std::apply(pack, fields(message)));
      },
      [](const py::tuple& state) {
        Message message;
        std::size_t next = 0;
        const auto unpack = [&]<class... Field>(Field&... field) {
          ((field = state[next++].cast<Field>()), ...);
        };
        std::apply(unpack, fields(message));
        return message;
      });
}

// Only the lower triangle of a Gram matrix travels.
py::tuple packed(CentredSums& sums) {
  const Index size = sums.gram.rows();
  Array<double> triangle(size * (size + 1) / 2);
  double* next = triangle.mutable_data();
  for (Index j = 0; j < size; ++j) next = std::copy_n(&sums.gram(j, j), size - j, next);
  return py::make_tuple(py::cast(fields(sums.moments), py::return_value_policy::copy), sums.shift,
                        sums.is_single, size, triangle, sums.border);
}

CentredSums unpacked(const py::tuple& state) {
  CentredSums sums;
  fields(sums.moments) = state[0].cast<std::tuple<double, Vector, Vector, Vector>>();
  sums.shift = state[1].cast<Vector>();
  sums.is_single = state[2].cast<bool>();
  const auto size = state[3].cast<Index>();
  const auto triangle = state[4].cast<Array<double>>();
  sums.border = state[5].cast<Matrix>();
  sums.gram.setZero(size, size);
  const double* next = triangle.data();
  for (Index j = 0; j < size; next += size - j++) std::copy_n(next, size - j, &sums.gram(j, j));
  return sums;
}

std::unique_ptr<PiecewiseObjective> piecewise_objective(py::handle round,
                                                        const CentredSums& columns, bool intercept,
                                                        const std::shared_ptr<Loss>& loss) {
  const auto ask = [round](const Question& question) {
    const py::gil_scoped_acquire gil;
    const py::object reply = round(question);
    return std::move(reply.cast<Reply&>());
  };
  return std::make_unique<PiecewiseObjective>(ask, columns.moments, intercept, loss);
}

}  // namespace

void bind_pieces(py::module_& module) {
  module.def("fingerprint", fingerprint, ReleaseGil());
  module.def("exclusive_starts", exclusive_starts, ReleaseGil());

  // Their values mean nothing to Python, which only carries them.
  const py::enum_<Question::Topic> topic(module, "Topic");
  const py::enum_<HessianPlan::Form> form(module, "HessianForm");

  py::class_<CentredSums>(module, "CentredSums")
      .def(py::init([](const Design& design, const Vector& weights) {
        const py::gil_scoped_release release;
        return CentredSums{column_moments(design, weights), {}, {}};
      }))
      .def("__add__",
           [](CentredSums sums, const CentredSums& other) {
             sums.add(other, {}, false);
             return sums;
           })
      .def(py::pickle(&packed, &unpacked));
  py::class_<Reply>(module, "Reply").def(pickled_by_fields<Reply>());
  py::class_<Question>(module, "Question")
      .def("put_to", reply_to, ReleaseGil())
      .def(
          "add",
          [](const Question& question, Reply& sum, Reply& other, bool intercept) {
            sum.add(other, question.hessian.features, intercept);
          },
          ReleaseGil())
      .def(pickled_by_fields<Question>());

  py::class_<PiecewiseObjective, LinearForm>(module, "PiecewiseObjective")
      .def(py::init(&piecewise_objective), py::keep_alive<1, 2>())
      .def("eliminate", [](PiecewiseObjective& objective, Index begin,
                           Index end) { objective.eliminated = {begin, end}; })
      .def("expect", &PiecewiseObjective::expect);
}

}  // namespace sgfast
