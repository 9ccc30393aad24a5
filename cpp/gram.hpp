// The Gram matrix of a dense block: which arithmetic sums which of its lines. The loop is in gram_strips.hpp.
#pragma once

#include "gram_centred.hpp"
#include "gram_rounded.hpp"
#if defined(PCAKIT_VNNI) || defined(PCAKIT_DOTPROD)
#include "gram_bytes.hpp"
#include "gram_line_bytes.hpp"
#elif defined(__x86_64__)
#include "gram_pairs.hpp"
#endif

namespace pcakit {

/// Whether the first line of Y is all whole numbers. Asking this first spares other data a wasted strip.
template <class In>
bool starts_with_whole_numbers(const Dense<In>& m, const GramSums& to) {
    for (Index j = 0; j < m.length; ++j) {
        const double y = (m.values[j * m.place_stride] - m.shift[m.by_line ? 0 : j]) * to.scale[0];
        if (y != std::rint(y)) return false;
    }
    return true;
}

/// Sums strips of small whole numbers exactly, as far as they last. Returns the first line left undone.
template <class In>
Index add_whole_numbers([[maybe_unused]] const Dense<In>& m, [[maybe_unused]] const GramSums& to) {
    Index done = 0;
#if defined(__x86_64__) || defined(PCAKIT_DOTPROD)
    if (!starts_with_whole_numbers(m, to)) return 0;
    if constexpr (std::is_same_v<In, float>) {
#if defined(PCAKIT_VNNI) || defined(PCAKIT_DOTPROD)
        if (has_plain_rows(m, to)) done = add_strips(m, to, 0, ByteArithmetic(m, to));
        else if (LineByteArithmetic::suits(m, to)) done = add_strips(m, to, 0, LineByteArithmetic(m, to));
#else
        if (has_plain_rows(m, to)) done = add_strips(m, to, 0, PairArithmetic(m, to));
#endif
    }
#endif
#if defined(__x86_64__)
    if (done < m.lines) done = add_strips(m, to, done, WholeArithmetic<In>(m, to));
#endif
    return done;
}

/// Whole numbers are summed exactly as far as they last. With `coarseness`, the rest goes into lanes of half the bits.
template <class In>
void dense_gram(const Dense<In>& m, const GramSums& to, bool single, double* coarseness, std::uint64_t seed) {
    if (!m.lines || !m.length) return;
    const Index done = add_whole_numbers(m, to);
    if (done == m.lines) return;

    if (single && coarseness) {
        add_strips(m, to, done, RoundedArithmetic<In>(m, to, coarseness, seed));
    } else if (single || (coarseness && std::is_same_v<In, double>)) {
        add_strips(m, to, done, DitheredArithmetic<In>(m, to, coarseness, seed));
    } else {
        add_strips(m, to, done, DoubleArithmetic<In>(m, to));
    }
}

}  // namespace pcakit
