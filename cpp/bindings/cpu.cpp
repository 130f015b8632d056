// Built for the baseline, so that it is safe to import before any of the cores.
#include <pybind11/pybind11.h>

PYBIND11_MODULE(_cpu, module) {
  pybind11::list supported;
  supported.append("baseline");
#ifdef SGFAST_X86_LEVELS
  // Older compilers cannot name the levels x86-64-v3 and v4, only their features.
  const bool v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool v4 = v3 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl");
  if (v3) supported.append("avx2");
  if (v4) supported.append("avx512");
#endif
  module.attr("supported") = supported;
}
