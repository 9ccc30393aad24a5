// Plain rows are unweighted float32 rows about whole numbers. If their cells are whole too, as pixels are, they go
// straight into integers. gram_bytes.hpp and gram_pairs.hpp share these helpers.
#pragma once

#include "gram_strips.hpp"

namespace pcakit {

inline bool has_plain_rows(const Dense<float>& m, const GramSums& to) {
    const bool has_long_rows = !m.by_line && m.place_stride == 1 && m.length >= lanes<Lane>;
    if (!has_long_rows) return false;
    const auto is_small_whole = [](double x) { return x == std::rint(x) && std::abs(x) < 1e4; };
    if (!std::all_of(m.shift, m.shift + m.length, is_small_whole)) return false;
    const auto is_one = [](double x) { return x == 1; };
    return std::all_of(to.scale, to.scale + m.lines, is_one) &&
           std::all_of(to.coefficients, to.coefficients + m.lines, is_one);
}

/// Loads up to `count` values, and then zeros.
PCAKIT_INLINE Vector<float> load_first(const float* from, Index count) {
    if (count >= lanes<float>) return load<float>(from);
    Vector<float> x = {};
    std::memcpy(&x, from, count * sizeof(float));
    return x;
}

/// The whole part of x. Some bits are set in a lane of `strays` if x has a fraction there, or is NaN.
PCAKIT_INLINE Vector<std::uint32_t> whole_part(Vector<float> x, Vector<std::uint32_t>& strays) {
    const Vector<Lane> whole = __builtin_convertvector(x, Vector<Lane>);
    const Vector<float> fraction = x - __builtin_convertvector(whole, Vector<float>);
    strays |= Vector<std::uint32_t>(fraction) << 1;  // a fraction of 0 has no bits but its sign
    return Vector<std::uint32_t>(whole);
}

}  // namespace pcakit
