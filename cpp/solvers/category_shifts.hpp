// Adding a constant to all the levels of a category, and taking it from the intercept, changes no
// prediction. Only the penalty resists, so single coordinates would creep that way for thousands of
// sweeps. This goes straight to the best constant: under l1 alone, it puts the median level at 0.
#pragma once

#include "problems/linear_form.hpp"

namespace sgfast {

// Without an intercept, the shortest category takes its part.
void shift_categories(const LinearForm& objective, std::span<const Indices> categories,
                      Point& point);

}  // namespace sgfast
