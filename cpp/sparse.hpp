// Products and moments of a block of compressed lines (CSR rows or CSC columns).
#pragma once

#include <array>
#include <stdexcept>

#include "dense.hpp"

namespace pcakit {

[[noreturn]] __attribute__((cold, noinline)) inline void refuse_place() {
    throw std::invalid_argument("a place is out of range");
}

/// As an unsigned number, a negative place is too large too.
PCAKIT_INLINE void check_place(Index place, Index length) {
    if (std::size_t(place) >= std::size_t(length)) refuse_place();
}

/// Line i holds entries starts[i] to starts[i + 1]. Places may be in any order.
/// A kernel checks them as it first meets them, since a pass for that alone would read them from memory twice.
template <class In, class I>
struct Sparse {
    const In* values;
    const I* places;
    const std::int64_t* starts;
    Index lines, length;

    PCAKIT_INLINE Index checked_place(Index e) const {
        const Index place = places[e];
        check_place(place, length);
        return place;
    }
};

/// B times the next eight places. The loops are bound by their loads, so 32-bit places come two to a load.
template <int B, class I>
PCAKIT_INLINE std::array<Index, 8> offsets(const I* places, bool check, Index length) {
    std::array<Index, 8> scaled;
    PCAKIT_UNROLL for (int u = 0; u < 8; u += 2) {
        if constexpr (sizeof(I) == 4 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
            std::uint64_t pair;
            std::memcpy(&pair, places + u, sizeof pair);
            scaled[u] = Index(std::uint32_t(pair));
            scaled[u + 1] = Index(pair >> 32);
        } else {
            scaled[u] = places[u];
            scaled[u + 1] = places[u + 1];
        }
    }
    PCAKIT_UNROLL for (Index& place : scaled) {
        if (check) check_place(place, length);
        place *= B;
    }
    return scaled;
}

/// The product for `count` <= B vectors from `first`. Each entry meets all B in one or two instructions.
/// The halves take turns over runs of lines, which the backward one then finds in cache.
template <class T, int B, class In, class I>
class SparseProduct {
    static constexpr int W = std::min(B, lanes<T>), N = B / W, chains = N > 2 ? 2 : 4;
    static constexpr Index run_entries = 4096, run_lines = 512, ahead = 1024;

  public:
    SparseProduct(const Sparse<In, I>& m, const Product& p, Index first, Index count)
        : m_(m), p_(p), first_(first), count_(count), vectors_(p.vectors ? m.length * B : 0),
          out_(p.out ? m.length * B : 0), sums_(run_lines * B) {}

    void run() {
        for (Index j = 0; p_.vectors && j < m_.length; ++j)
            for (Index c = 0; c < count_; ++c) vectors_[j * B + c] = T(p_.vectors[(first_ + c) * m_.length + j]);
        for (Index from = 0, to = 0, flushed = 0; from < m_.lines; from = to) {
            while (to < m_.lines && to - from < run_lines && m_.starts[to] - m_.starts[from] < run_entries) ++to;
            if (p_.vectors) forward(from, to);
            if (count_ == B) weigh(from, to, std::integral_constant<Index, B>{});
            else weigh(from, to, count_);
            if (!p_.out) continue;
            backward(from, to);
            const bool has_long_sums = sizeof(T) == 4 && m_.starts[to] - m_.starts[flushed] > 256 * m_.length;
            if (to == m_.lines || has_long_sums) {
                flush();
                flushed = to;
            }
        }
    }

  private:
    /// Visits a line's entries eight at a time. The last eight may reach past it, where their values count as 0,
    /// since a loop over the odd ones would be mispredicted in every line. The first half fetches and checks them.
    template <class Visit>
    PCAKIT_INLINE void each_entry(Index i, bool is_first_half, Visit visit) const {
        const In* const values = m_.values;
        const I* const places = m_.places;
        const Index to = m_.starts[i + 1], entries = m_.starts[m_.lines], length = m_.length;
        Index e = m_.starts[i];
        for (; e + 8 <= to; e += 8) {
            if (is_first_half) __builtin_prefetch(values + e + ahead, 0, 2);
            if (is_first_half) __builtin_prefetch(places + e + ahead, 0, 2);
            const auto rows = offsets<B>(places + e, is_first_half, length);
            PCAKIT_UNROLL for (int u = 0; u < 8; ++u) visit(u, rows[u], T(values[e + u]));
        }
        if (e + 8 > entries) {
            for (; e < to; ++e) visit(0, m_.checked_place(e) * B, T(values[e]));
            return;
        }
        const Vector<T, 8> lane = {0, 1, 2, 3, 4, 5, 6, 7};
        const Vector<T, 8> rest = lane < T(to - e) ? load<T, 8>(values + e) : 0;
        const auto rows = offsets<B>(places + e, is_first_half, length);
        PCAKIT_UNROLL for (int u = 0; u < 7; ++u) visit(u, rows[u], rest[u]);
    }

    /// Moves the backward sums into doubles, before the sums in T grow long.
    void flush() {
        for (Index from = 0; from < m_.length; from += 64)
            for (Index c = 0; c < count_; ++c)
                for (Index j = from; j < std::min(from + 64, m_.length); ++j)
                    p_.out[(first_ + c) * m_.length + j] += std::exchange(out_[j * B + c], 0);
    }

    void forward(Index from, Index to) {
        const T* const vectors = vectors_.data();
        for (Index i = from; i < to; ++i) {
            Vector<T, W> sums[chains][N] = {};  // independent sums hide the latency of the adds
            each_entry(i, true, [&](int u, Index offset, T value) __attribute__((always_inline)) {
                PCAKIT_UNROLL for (int n = 0; n < N; ++n)
                    sums[u % chains][n] += load<T, W>(vectors + offset + n * W) * value;
            });
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) {
                PCAKIT_UNROLL for (int u = 1; u < chains; ++u) sums[0][n] += sums[u][n];
                store(&sums_[(i - from) * B + n * W], sums[0][n]);
            }
        }
    }

    /// Turns the forward sums into scores, and those into the backward half's weights.
    template <class Count>
    PCAKIT_INLINE void weigh(Index from, Index to, Count count) {
        for (Index i = from; i < to; ++i) {
            double* __restrict scores = p_.scores + i * p_.width + first_;
            T* __restrict sums = &sums_[(i - from) * B];
            const double scale = p_.scale[i];
            if (p_.vectors)
                for (Index c = 0; c < count; ++c) scores[c] = (scores[c] + sums[c]) * scale;
            for (Index c = 0; c < count; ++c) sums[c] = T(scores[c] * scale);
        }
    }

    void backward(Index from, Index to) {
        T* const out = out_.data();
        for (Index i = from; i < to; ++i) {
            Vector<T, W> weights[N];
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) weights[n] = load<T, W>(&sums_[(i - from) * B + n * W]);
            each_entry(i, !p_.vectors, [&](int, Index offset, T value) __attribute__((always_inline)) {
                PCAKIT_UNROLL for (int n = 0; n < N; ++n)
                    store(out + offset + n * W, load<T, W>(out + offset + n * W) + weights[n] * value);
            });
        }
    }

    const Sparse<In, I> m_;
    const Product p_;
    const Index first_, count_;
    const Buffer<T> vectors_, out_, sums_;
};

template <class T, class In, class I>
void sparse_multiply(const Sparse<In, I>& m, const Product& p) {
    each_band<T>(p.width, [&](auto size, Index first, Index count) {
        SparseProduct<T, decltype(size)::value, In, I>(m, p, first, count).run();
    });
}

/// Sums over one variable's stored entries, taken about the first of them so that nothing cancels.
struct Tally {
    double origin, count, sum, squares;
};

/// The variables are the lines, whose places are then not read, or else the places.
template <class In, class I>
void sparse_moments(const Sparse<In, I> m, bool by_line, Tally* tallies) {
    const In* const values = m.values;
    if (by_line) {
        for (Index i = 0; i < m.lines; ++i) {
            const Index from = m.starts[i], count = m.starts[i + 1] - from;
            tallies[i] = {count ? double(values[from]) : 0, double(count), 0, 0};
            dense_moments<In>({values + from, 1, count, count, 1, &tallies[i].origin, true}, &tallies[i].sum,
                              &tallies[i].squares);
        }
        return;
    }
    const Buffer<Tally> aligned(m.length);  // none of which straddles two cache lines
    Tally* const table = aligned.data();
    for (Index e = m.starts[0], end = m.starts[m.lines]; e < end; ++e) {
        Tally& tally = table[m.checked_place(e)];
        if (__builtin_expect(tally.count == 0, 0)) tally.origin = values[e];
        const double y = values[e] - tally.origin;
        tally.count += 1;
        tally.sum += y;
        tally.squares += y * y;
    }
    std::copy_n(table, m.length, tallies);
}

/// Copies the entries whose place has a new number of 0 or more. The outputs have room for all entries.
template <class In, class I>
void sparse_take(const Sparse<In, I> m, const I* renumbered, In* values, I* places, std::int64_t* starts) {
    const In* const from_values = m.values;
    Index n_taken = 0;
    starts[0] = 0;
    for (Index i = 0; i < m.lines; ++i) {
        for (Index e = m.starts[i], end = m.starts[i + 1]; e < end; ++e) {
            const I place = renumbered[m.checked_place(e)];
            values[n_taken] = from_values[e];
            places[n_taken] = place;
            n_taken += place >= 0;  // a branch would be mispredicted
        }
        starts[i + 1] = n_taken;
    }
}

/// Lists the entries that lie outside their place's bounds, and returns their count.
template <class In, class I>
Index sparse_beyond(const Sparse<In, I> m, const double* bounds, std::int64_t* entries) {
    const In* const values = m.values;
    Index count = 0;
    for (Index e = m.starts[0], end = m.starts[m.lines]; e < end; ++e) {
        const double value = values[e];
        const double* range = bounds + 2 * m.checked_place(e);
        if (__builtin_expect((value < range[0]) | (value > range[1]), 0)) entries[count++] = e;
    }
    return count;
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
