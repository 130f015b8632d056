#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "base/types.hpp"

namespace sgfast {

// A vector or a matrix. The allocator maps a very large one afresh each time, and faulting in its
// pages one by one would cost more than most uses of it.
template <class Table>
Table uninitialised(Index rows, Index columns = 1) {
  Table result(rows, columns);
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kLarge = std::size_t{1} << 23;
  constexpr std::size_t kPage = 4096;
  if (const std::size_t bytes = result.size() * sizeof(typename Table::Scalar); bytes >= kLarge) {
    const std::size_t skipped = kPage - reinterpret_cast<std::uintptr_t>(result.data()) % kPage;
    madvise(reinterpret_cast<char*>(result.data()) + skipped, bytes - skipped, MADV_HUGEPAGE);
  }
#endif
  return result;
}

}  // namespace sgfast
