#include "bindings/bindings.hpp"
#include "data/categories.hpp"
#include "data/columns.hpp"
#include "data/compress.hpp"
#include "data/inspect.hpp"
#include "data/strided.hpp"
#include "data/transpose.hpp"

namespace sgfast {
namespace {

template <class Item>
const Item* items(const py::array& array, Item /*type*/) {
  return static_cast<const Item*>(array.data());
}

template <class Function>
auto with_value_type(const py::array& values, Function function) {
  return with_item_type<double, float>(values, function);
}

template <class Function>
auto with_position_type(const py::array& columns, Function function) {
  return with_item_type<std::int64_t, std::int32_t>(columns, function);
}

Design dense_design(const py::array& values, bool intercept) {
  const Index features = values.shape(1);
  return with_value_type(values, [&](auto value) {
    return Design(Dense<decltype(value)>{items(values, value), features}, values.shape(0), features,
                  intercept);
  });
}

template <class Function>
auto with_csr(const py::array& values, const py::array& columns, const py::array& starts,
              Function function) {
  return with_value_type(values, [&](auto value) {
    return with_position_type(columns, [&](auto position) {
      return function(Csr<decltype(value), decltype(position)>{
          items(values, value), items(columns, position), items(starts, position)});
    });
  });
}

Design csr_design(const py::array& values, const py::array& columns, const py::array& starts,
                  Index features, bool intercept) {
  return with_csr(values, columns, starts, [&](auto stored) {
    return Design(stored, starts.size() - 1, features, intercept);
  });
}

py::tuple transposed(const py::array& values, const py::array& columns, const py::array& starts,
                     Index width) {
  return with_csr(
      values, columns, starts, [&]<class Value, class Position>(Csr<Value, Position> source) {
        Array<Value> new_values(values.size());
        Array<Position> new_columns(values.size());
        Array<Position> new_starts(width + 1);
        {
          const py::gil_scoped_release release;
          transpose(source, starts.size() - 1, new_values.mutable_data(),
                    new_columns.mutable_data(), std::span(new_starts.mutable_data(), width + 1));
        }
        return py::tuple(py::make_tuple(new_values, new_columns, new_starts));
      });
}

Strand first_column(const py::array& array) {
  const auto strand = [&](auto item) {
    return Strand{items(array, item), array.strides(0) / array.itemsize()};
  };
  if (array.dtype().kind() == 'f') return with_value_type(array, strand);
  const bool is_wide = array.itemsize() > 2;
  if (array.dtype().kind() == 'i') {
    return is_wide ? with_item_type<std::int64_t, std::int32_t>(array, strand)
                   : with_item_type<std::int16_t, std::int8_t>(array, strand);
  }
  return is_wide ? with_item_type<std::uint64_t, std::uint32_t>(array, strand)
                 : with_item_type<std::uint16_t, std::uint8_t>(array, strand);
}

StridedMatrix strided_array(const py::array& array) {
  return {first_column(array), array.strides(1) / array.itemsize(), array.shape(0), array.shape(1)};
}

StridedMatrix strided_columns(const py::tuple& columns) {
  std::vector<Strand> strands;
  for (const py::handle column : columns) strands.push_back(first_column(column.cast<py::array>()));
  return {std::move(strands), static_cast<Index>(py::len(columns[0]))};
}

std::pair<double, double> copy_strided(const StridedMatrix& matrix, py::array destination) {
  return with_value_type(destination, [&](auto value) {
    auto* const rows = static_cast<decltype(value)*>(destination.mutable_data());
    const py::gil_scoped_release release;
    return matrix.copy_to(rows);
  });
}

Array<Index> renumber(const py::array& columns, Index features, const Array<Index>& also,
                      Index most, py::array places) {
  const Indices kept = with_position_type(columns, [&](auto position) {
    auto* const destination = static_cast<decltype(position)*>(places.mutable_data());
    const std::span sources(items(columns, position), columns.size());
    const py::gil_scoped_release release;
    return renumber_columns(sources, features, as_span(also), most, destination);
  });
  return Array<Index>(std::ssize(kept), kept.data());
}

Index compress(const py::array& dense, py::array values, Array<std::int32_t> columns,
               Array<std::int32_t> starts) {
  return with_value_type(dense, [&](auto value) {
    using Value = decltype(value);
    const Dense<Value> rows{items(dense, value), dense.shape(1)};
    const std::span room(static_cast<Value*>(values.mutable_data()), values.size());
    const std::span row_starts(starts.mutable_data(), starts.size());
    auto* const places = columns.mutable_data();
    const py::gil_scoped_release release;
    return compress_rows(rows, room, places, row_starts);
  });
}

}  // namespace

void bind_data(py::module_& module) {
  module.def("magnitude_range", [](const py::array& values) {
    return with_value_type(values, [&](auto value) {
      const py::gil_scoped_release release;
      return magnitude_range(items(values, value), values.size());
    });
  });
  module.def("extremes", [](const Array<double>& values) {
    const auto [low, high, are_all] = extremes({values.data(), values.size()});
    return std::tuple(low, high, are_all);
  });
  module.def("is_canonical", [](const py::array& columns, const py::array& starts, Index features) {
    return with_position_type(columns, [&](auto position) {
      const py::gil_scoped_release release;
      return is_canonical(items(columns, position), items(starts, position), starts.size() - 1,
                          features);
    });
  });
  module.def("renumber_columns", renumber);
  module.def("transposed", transposed);
  module.def("compress_rows", compress);

  py::class_<StridedMatrix>(module, "StridedMatrix")
      .def(py::init(&strided_columns), py::keep_alive<1, 2>())
      .def(py::init(&strided_array), py::keep_alive<1, 2>())
      .def("copy_to", copy_strided)
      .def("multiply", &StridedMatrix::multiply, ReleaseGil());

  py::class_<ColumnMoments>(module, "ColumnMoments")
      .def_readonly("total", &ColumnMoments::total)
      .def_readonly("mean", &ColumnMoments::mean)
      .def_readonly("spread", &ColumnMoments::spread);

  py::class_<Design>(module, "Design")
      .def(py::init(&dense_design), py::keep_alive<1, 2>())
      .def(py::init(&csr_design), py::keep_alive<1, 2>(), py::keep_alive<1, 3>(),
           py::keep_alive<1, 4>())
      .def(
          "select",
          [](const Design& design, const Array<Index>& rows) {
            return design.select({rows.data(), rows.data() + rows.size()});
          },
          py::keep_alive<0, 1>())
      .def_property_readonly("rows", &Design::rows)
      .def_property_readonly("row_length", &Design::row_length)
      .def_property_readonly("is_sparse", &Design::is_sparse)
      .def(
          "eliminable_features",
          [](const Design& design) { return eliminable_features(design).size(); }, ReleaseGil())
      .def("multiply", &Design::multiply, ReleaseGil())
      .def("multiply_transposed", &Design::multiply_transposed, ReleaseGil());
}

}  // namespace sgfast
