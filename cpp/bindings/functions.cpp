#include "bindings/bindings.hpp"

namespace sgfast {

void bind_functions(py::module_& /*module*/) {}

}  // namespace sgfast
