#include "base/parallel.hpp"
#include "bindings/bindings.hpp"

namespace {

void raise_pending_signals() {
  const pybind11::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

}  // namespace

PYBIND11_MODULE(SGFAST_MODULE, module) {
  sgfast::set_interrupt_poll(raise_pending_signals);
  sgfast::survive_forks();
  module.def("thread_limit", sgfast::thread_limit);
  module.def("set_thread_limit", sgfast::set_thread_limit);
  module.def("processors", sgfast::processors);
  module.def("release_threads", sgfast::release_threads);
  module.attr("compiler") = __VERSION__;
  module.attr("eigen_version") =
      pybind11::make_tuple(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
#ifdef _OPENMP
  module.attr("has_openmp") = true;
#else
  module.attr("has_openmp") = false;
#endif
  sgfast::bind_data(module);
  sgfast::bind_problems(module);
  sgfast::bind_solvers(module);
  sgfast::bind_functions(module);
  sgfast::bind_least_squares(module);
  sgfast::bind_pieces(module);
  sgfast::bind_estimators(module);
}
