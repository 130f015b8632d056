#include "pieces/fingerprint.hpp"

#include <bit>

#include "base/parallel.hpp"
#include "base/random.hpp"

namespace sgfast {
namespace {

template <class Row>
std::uint64_t hash_of(Row row, const std::uint64_t* keys) {
  std::uint64_t hash = 0;
  for (Index k = 0; k < row.size; ++k) {
    // A zero of either sign adds nothing, as if it were not stored.
    const auto bits = std::bit_cast<std::uint64_t>(row.value(k) + 0.0);
    hash += (bits ^ (bits >> 32)) * keys[row.column(k)];
  }
  return hash;
}

}  // namespace

std::uint64_t fingerprint(const std::vector<Design>& tables) {
  std::vector<std::uint64_t> hashes(tables.front().rows());
  std::uint64_t table_number = 0;
  for (const Design& table : tables) {
    Random random(++table_number);
    std::vector<std::uint64_t> keys(table.features());
    for (std::uint64_t& key : keys) key = random.bits() | 1;
    parallel_ranges(table.rows(), table.work(), [&](Range mine) {
      table.visit([&](const auto& rows) {
        for (Index i = mine.begin; i < mine.end; ++i) hashes[i] += hash_of(rows[i], keys.data());
      });
    });
  }
  std::uint64_t sum = 0;
  for (const std::uint64_t hash : hashes) sum += Random(hash).bits();
  return sum;
}

}  // namespace sgfast
