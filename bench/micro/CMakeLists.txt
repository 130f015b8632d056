# One program for each instruction set: micro_baseline, micro_avx2 and micro_avx512.
find_package(benchmark REQUIRED)
foreach(isa IN LISTS SGFAST_ISAS)
  add_executable(micro_${isa} floors.cpp kernels.cpp)
  target_link_libraries(micro_${isa} PRIVATE kernels_${isa} benchmark::benchmark_main)
endforeach()
