#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "base/types.hpp"

namespace sgfast {

// Uninitialised. The allocator maps a very long vector afresh each time, and faulting in its pages
// one by one would cost more than most uses of it.
inline Vector long_vector(Index size) {
  Vector result(size);
#ifdef MADV_HUGEPAGE
  constexpr Index kLong = Index{1} << 20;
  constexpr Index kPage = 4096 / sizeof(double);
  if (size >= kLong) {
    const Index skipped =
        kPage - reinterpret_cast<std::uintptr_t>(result.data()) / sizeof(double) % kPage;
    madvise(result.data() + skipped, (size - skipped) * sizeof(double), MADV_HUGEPAGE);
  }
#endif
  return result;
}

}  // namespace sgfast
