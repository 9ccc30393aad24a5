// The last touches to a Gram matrix and to eigenvectors, each in one sweep where NumPy would make several.
#pragma once

#include "simd.hpp"

namespace pcakit {

/// Copies rows `first` to `end` of the upper triangle onto the lower one, a cache line's worth of them at a time.
inline void mirror(double* matrix, Index size, Index first, Index end) {
    for (Index from = first; from < end; from += 8)
        for (Index j = from + 1; j < size; ++j)
            for (Index i = from; i < std::min({from + 8, end, j}); ++i) matrix[j * size + i] = matrix[i * size + j];
}

/// Gives each row the sign that makes its lead positive. That is its first entry within 1e-3 of its largest in size.
inline void with_positive_lead(const double* rows, Index count, Index length, double* signed_rows, double* signs) {
    constexpr int W = lanes<double>;
    for (Index r = 0; r < count; ++r, rows += length, signed_rows += length) {
        Vector<double> sizes = {};
        Index j = 0;
        for (; j + W <= length; j += W) {
            const auto size = Vector<double>(Vector<std::uint64_t>(load<double>(rows + j)) & ~0ull >> 1);
            sizes = size > sizes ? size : sizes;
        }
        double largest = 0;
        for (; j < length; ++j) largest = std::max(largest, std::abs(rows[j]));
        for (int lane = 0; lane < W; ++lane) largest = std::max(largest, sizes[lane]);

        const auto leads = [least = (1 - 1e-3) * largest](double entry) { return std::abs(entry) >= least; };
        const double* lead = std::find_if(rows, rows + length, leads);
        const double sign = signs[r] = lead < rows + length && *lead < 0 ? -1 : 1;
        for (j = 0; j < length; ++j) signed_rows[j] = rows[j] * sign + 0.0;  // which turns -0 into 0
    }
}

}  // namespace pcakit
