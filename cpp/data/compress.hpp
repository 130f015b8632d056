// Dense rows that are mostly zeros, such as one-hot columns, copied to CSR in one pass.
#pragma once

#include <cstdint>

#include "data/storage.hpp"

namespace sgfast {

// Returns how many entries it wrote, or -1 if some task's rows need more than their share of the
// room in `values` and `columns`. `starts` has one entry more than there are rows.
template <class Value>
Index compress_rows(Dense<Value> dense, std::span<Value> values, std::int32_t* columns,
                    std::span<std::int32_t> starts);

}  // namespace sgfast
