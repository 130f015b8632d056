// The Python package validates everything before it reaches these functions.
#pragma once

#include <pybind11/eigen.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <span>

namespace sgfast {

namespace py = pybind11;

template <class Item>
using Array = py::array_t<Item, py::array::c_style>;
using ReleaseGil = py::call_guard<py::gil_scoped_release>;

template <class Item>
std::span<const Item> as_span(const Array<Item>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

// Calls function(Item()) with whichever of the two types the array holds.
template <class Wide, class Narrow, class Function>
auto with_item_type(const py::array& array, Function function) {
  return array.itemsize() == sizeof(Wide) ? function(Wide()) : function(Narrow());
}

void bind_data(py::module_& module);
void bind_problems(py::module_& module);
void bind_solvers(py::module_& module);
void bind_functions(py::module_& module);
void bind_least_squares(py::module_& module);
void bind_pieces(py::module_& module);
void bind_estimators(py::module_& module);

}  // namespace sgfast
