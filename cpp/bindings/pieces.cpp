#include "bindings/bindings.hpp"

namespace sgfast {

void bind_pieces(py::module_& /*module*/) {}

}  // namespace sgfast
