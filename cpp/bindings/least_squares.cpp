#include "bindings/bindings.hpp"

namespace sgfast {

void bind_least_squares(py::module_& /*module*/) {}

}  // namespace sgfast
