// Products, Gram sums and moments of a block of compressed lines (CSR rows or CSC columns).
#pragma once

#include <array>
#include <utility>

#include "simd.hpp"

namespace pcakit {

/// Line i holds entries starts[i] to starts[i + 1]. Places may be in any order, and must have passed `inspect`.
template <class In, class I>
struct Sparse {
    const In* values;
    const I* places;
    const std::int64_t* starts;
    Index lines, length;
};

/// B times the next eight places. The loops are bound by their loads, so narrow places come two to a load.
template <int B, class I>
PCAKIT_INLINE std::array<Index, 8> offsets(const I* places) {
    std::array<Index, 8> at;
    PCAKIT_UNROLL for (int u = 0; u < 8; u += 2) {
        if constexpr (sizeof(I) == 4 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
            std::uint64_t pair;
            std::memcpy(&pair, places + u, sizeof pair);
            at[u] = Index(std::uint32_t(pair)) * B, at[u + 1] = Index(pair >> 32) * B;
        } else {
            at[u] = Index(places[u]) * B, at[u + 1] = Index(places[u + 1]) * B;
        }
    }
    return at;
}

/// The product for `count` <= B vectors from `first`. Each entry meets all B in one or two instructions.
template <class T, int B, class In, class I>
void sparse_multiply_group(const Sparse<In, I>& m, const Product& p, Index first, Index count) {
    constexpr int W = std::min(B, lanes<T>), N = B / W, chains = N > 2 ? 2 : 4;
    const Buffer<T> vector_buffer(p.vectors ? m.length * B : 0), out_buffer(p.out ? m.length * B : 0);
    T *const vectors = vector_buffer.data(), *const out = out_buffer.data();
    const In* const values = m.values;
    const I* const places = m.places;
    const Index entries = m.starts[m.lines];
    for (Index j = 0; p.vectors && j < m.length; ++j)
        for (Index c = 0; c < count; ++c) vectors[j * B + c] = T(p.vectors[(first + c) * m.length + j]);

    for (Index i = 0; i < m.lines; ++i) {
        const Index from = m.starts[i], to = m.starts[i + 1];
        double* scores = p.scores + i * p.width + first;
        T line[B] = {};
        if (p.vectors) {
            Vector<T, W> sums[chains][N] = {};  // independent sums hide the latency of the adds
            Index e = from;
            for (; e + 8 <= to; e += 8) {
                const auto at = offsets<B>(places + e);
                PCAKIT_UNROLL for (int u = 0; u < 8; ++u)
                    PCAKIT_UNROLL for (int n = 0; n < N; ++n)
                        sums[u % chains][n] += load<T, W>(vectors + at[u] + n * W) * T(values[e + u]);
            }
            for (; e < to; ++e)
                PCAKIT_UNROLL for (int n = 0; n < N; ++n)
                    sums[0][n] += load<T, W>(vectors + Index(places[e]) * B + n * W) * T(values[e]);
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) {
                PCAKIT_UNROLL for (int u = 1; u < chains; ++u) sums[0][n] += sums[u][n];
                store(line + n * W, sums[0][n]);
            }
            for (Index c = 0; c < count; ++c) scores[c] = (scores[c] + line[c]) * p.scale[i];
        }
        if (p.out) {
            for (Index c = 0; c < count; ++c) line[c] = T(scores[c] * p.scale[i]);
            Vector<T, W> weights[N];
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) weights[n] = load<T, W>(line + n * W);
            const auto scatter = [&](Index e, T* at) {
                const T value = T(values[e]);
                PCAKIT_UNROLL for (int n = 0; n < N; ++n)
                    store(at + n * W, load<T, W>(at + n * W) + weights[n] * value);
            };
            Index e = from;
            for (; e + 8 <= to; e += 8) {
                // This line is in cache by now, which leaves the memory free to deliver the next.
                const Index ahead = std::min(e + (to - from) + 64, entries - 1);
                __builtin_prefetch(values + ahead, 0, 2);
                __builtin_prefetch(places + ahead, 0, 2);
                const auto at = offsets<B>(places + e);
                PCAKIT_UNROLL for (int u = 0; u < 8; ++u) scatter(e + u, out + at[u]);
            }
            for (; e < to; ++e) scatter(e, out + Index(places[e]) * B);
        }
    }
    for (Index j = 0; p.out && j < m.length; ++j)
        for (Index c = 0; c < count; ++c) p.out[(first + c) * m.length + j] += out[j * B + c];
}

template <class T, class In, class I>
void sparse_multiply(const Sparse<In, I>& m, const Product& p) {
    constexpr int cache_line = 64 / sizeof(T);
    for (Index first = 0; first < p.width; first += cache_line) {
        const Index count = std::min<Index>(cache_line, p.width - first);
        if (count > cache_line / 2) sparse_multiply_group<T, cache_line>(m, p, first, count);
        else sparse_multiply_group<T, cache_line / 2>(m, p, first, count);
    }
}

/// With Y = diag(scale) M, adds Y'Y to the upper triangle of `gram`. No place may repeat within a line.
template <class In, class I>
void sparse_gram(const Sparse<In, I>& m, const double* scale, double* gram) {
    for (Index i = 0; i < m.lines; ++i)
        for (Index a = m.starts[i], to = m.starts[i + 1]; a < to; ++a) {
            const double left = m.values[a] * scale[i] * scale[i];
            for (Index b = a; b < to; ++b) {
                const Index j = m.places[a], k = m.places[b];
                gram[std::min(j, k) * m.length + std::max(j, k)] += left * m.values[b];
            }
        }
}

/// Sums over one variable's stored entries, taken about the first of them so that nothing cancels.
struct Tally {
    double origin, count, sum, squares;
};

/// The variables are the lines, or else the places.
template <class In, class I>
void sparse_moments(const Sparse<In, I>& m, bool by_line, Tally* tallies) {
    for (Index i = 0; i < m.lines; ++i)
        for (Index e = m.starts[i], to = m.starts[i + 1]; e < to; ++e) {
            Tally& tally = tallies[by_line ? i : m.places[e]];
            if (tally.count == 0) tally.origin = m.values[e];
            const double y = m.values[e] - tally.origin;
            tally.count += 1;
            tally.sum += y;
            tally.squares += y * y;
        }
}

/// The first entry whose place is out of range, or -1; and whether any line names a place twice.
template <class I>
std::pair<Index, bool> inspect(const I* places, const std::int64_t* starts, Index lines, Index length) {
    bool ascending = true;
    for (Index i = 0; i < lines && ascending; ++i) {
        const Index from = starts[i], to = starts[i + 1];
        int faults = from < to && (places[from] < 0 || places[to - 1] >= length);
        for (Index e = from + 1; e < to; ++e) faults |= places[e] <= places[e - 1];
        ascending = !faults;
    }
    if (ascending) return {-1, false};

    const Buffer<Index> seen_in(length);
    bool repeats = false;
    for (Index i = 0; i < lines; ++i)
        for (Index e = starts[i]; e < starts[i + 1]; ++e) {
            if (places[e] < 0 || places[e] >= length) return {e, repeats};
            repeats |= seen_in[places[e]] == i + 1;
            seen_in[places[e]] = i + 1;
        }
    return {-1, repeats};
}

}  // namespace pcakit
