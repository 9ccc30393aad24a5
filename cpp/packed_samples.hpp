// Sums over each sample's own calls, which its least-squares scores need.
#pragma once

#include "packed.hpp"

namespace pcakit {

/// For each of `count` places from `first`, adds v v' to the lower triangle of its matrix for every line that has a gap
/// there, where v is the line's vector. The width is a multiple of 8, and entries above the diagonal are scratch.
inline void packed_gap_grams(const Packed& m, const double* vectors, Index width, Index used, Index first, Index count,
                             double* grams) {
    constexpr int W = lanes<double>;
    for (Index i = 0; i < m.lines; ++i, vectors += width) {
        const std::uint8_t* line = m.line(i);
        __builtin_prefetch(m.line(std::min(i + 16, m.lines - 1)) + first / 4);
        for (Index w = first / 32; 32 * w < first + count; ++w) {
            const Word calls = m.word(line, w);
            for (Word gaps = calls & ~(calls >> 1) & low_bits; gaps; gaps &= gaps - 1) {
                const Index place = 32 * w + __builtin_ctzll(gaps) / 2 - first;
                if (place < 0 || place >= count) continue;
                double* gram = grams + place * used * width;
                for (Index c = 0; c < used; c += W) {
                    const Vector<double> part = load<double>(vectors + c);
                    for (Index r = c; r < used; ++r)
                        store(gram + r * width + c, load<double>(gram + r * width + c) + part * vectors[r]);
                }
            }
        }
    }
}

/// Adds the level of every call to the sum of its place. A table serves two calls at once.
inline void packed_place_sums(const Packed& m, const double* levels, double* sums) {
    const Index whole = m.length / 4;
    double pairs[16][2];
    for (Index i = 0; i < m.lines; ++i, levels += 4) {
        const std::uint8_t* line = m.line(i);
        for (int codes = 0; codes < 16; ++codes) {
            pairs[codes][0] = levels[codes & 3];
            pairs[codes][1] = levels[codes >> 2];
        }
        for (Index byte = 0; byte < whole; ++byte) {
            const int codes = line[byte];
            store(sums + 4 * byte, load<double, 2>(sums + 4 * byte) + load<double, 2>(pairs[codes & 15]));
            store(sums + 4 * byte + 2, load<double, 2>(sums + 4 * byte + 2) + load<double, 2>(pairs[codes >> 4]));
        }
        for (Index j = 4 * whole; j < m.length; ++j) sums[j] += levels[line[whole] >> 2 * (j % 4) & 3];
    }
}

}  // namespace pcakit
