// The Gram matrix of a dense block: centred and scaled while it is packed, and summed into doubles.
#pragma once

#include "gram_rounded.hpp"
#if defined(PCAKIT_VNNI) || defined(PCAKIT_DOTPROD)
#include "gram_bytes.hpp"
#elif defined(__x86_64__)
#include "gram_pairs.hpp"
#endif

namespace pcakit {

/// If no place's squares add up to more, every value fits in 16 bits and every sum of products in 32.
constexpr double largest_square = 32767.0 * 32767.0;

/// In lanes of float32, of float64, or of two whole numbers.
template <class T, class In>
class DenseGram {
    static constexpr bool paired = std::is_same_v<T, Lane>;
    static constexpr bool narrows = std::is_same_v<T, float> && std::is_same_v<In, double>;
    using Tiles = GramTiles<T, 1 + paired>;
    static constexpr int W = Tiles::W, H = lanes<double>;
    static constexpr Index depth = Tiles::depth;

  public:
    DenseGram(const Dense<In>& m, const GramSums& to)
        : m_(m), to_(to), tiles_(m.length, to.gram), line_shift_(m.lines), place_shift_(tiles_.padded_length()),
          sums_(tiles_.padded_length()), squares_(tiles_.padded_length()) {
        if (m.by_line) std::copy_n(m.shift, m.lines, line_shift_.data());
        else std::copy_n(m.shift, m.length, place_shift_.data());
        std::fill(&place_shift_[m.length], &place_shift_[tiles_.padded_length()], place_shift_[m.length - 1]);
    }

    /// From this line on. Returns the first one left undone: pairs stop where Y is not all small integers.
    /// With `quartics`, each strip is narrowed at a random scale, so that even equal strips have unrelated errors.
    Index run(Index first, double* quartics = nullptr, std::uint64_t seed = 0) {
        for (; first < m_.lines; first += depth) {
            const Index count = std::min(depth, m_.lines - first);
            if (quartics) dither_ = 1 + double(scrambled(seed + first) >> 11) * 0x1p-53;
            pack(first, count);
            for (int h = 0; h < H; ++h)
                if (inexact_[h]) return first;
            tiles_.multiply(m_, first, [undo = 1 / (dither_ * dither_)](Index, Index, Vector<double> totals) {
                return narrows ? totals * undo : totals;
            });
            for (Index j = 0; j < m_.length; ++j) {
                if (quartics) quartics[j] += squares_[j] * squares_[j];
                to_.sums[j] += std::exchange(sums_[j], 0);
                to_.squares[j] += std::exchange(squares_[j], 0);
            }
        }
        return m_.lines;
    }

  private:
    /// Copies lines into panels of W places each, reading memory in the order in which it lies.
    void pack(Index first, Index count) {
        const bool contiguous = m_.place_stride == 1;
        const Index step = contiguous ? 8 : depth;
        for (Index from = 0; from < count; from += step) {
            const Index to = std::min(from + step, count);
            for (Index j = 0; j < m_.length; j += H) {
                const Index stride = m_.place_stride, rest = m_.length - j;
                if (rest >= H && contiguous) {
                    pack_strip(first, from, to, j, [](const In* x) { return load<double>(x); });
                } else {
                    // Places past the end repeat the last one, and their products are never stored.
                    Index at[H];
                    for (int h = 0; h < H; ++h) at[h] = std::min<Index>(h, rest - 1) * stride;
                    pack_strip(first, from, to, j, [&at](const In* x) { return load_at(x, at); });
                }
            }
        }
    }

    template <class Read>
    PCAKIT_INLINE void pack_strip(Index first, Index from, Index to, Index j, Read read) {
        const Vector<double> shift = load<double>(&place_shift_[j]);
        const In* x = m_.line(first) + j * m_.place_stride;
        const Index stride = m_.line_stride;
        const double *line_shift = &line_shift_[first], *scale = to_.scale + first;
        const double* coefficients = to_.coefficients + first;
        T* packed = tiles_.at(j);
        Vector<double> sum = {}, square = {};
        const auto centred = [&](Index i) __attribute__((always_inline)) {
            const Vector<double> y = (read(x + i * stride) - shift - line_shift[i]) * scale[i];
            sum += y * coefficients[i];
            square += y * y;
            return y;
        };
        if constexpr (paired) {
            using Halves = Vector<std::uint32_t, H>;
            auto inexact = inexact_;
            const auto whole = [&](Index i) __attribute__((always_inline)) {
                const Vector<double> y = centred(i);
                const Vector<Lane, H> rounded = __builtin_convertvector(y, Vector<Lane, H>);
                inexact |= load<double>(reinterpret_cast<const Lane*>(&rounded)) != y;
                return Halves(rounded);
            };
            for (Index i = from; i < to; i += 2) {
                const Halves low = whole(i), high = i + 1 < to ? whole(i + 1) : Halves{};
                store(packed + i / 2 * W, (low & 0xffff) | high << 16);
            }
            inexact_ = inexact | (square + load<double>(&squares_[j]) > largest_square);
        } else {
            const double dither = narrows ? dither_ : 1;
            for (Index i = from; i < to; ++i) store(packed + i * W, __builtin_convertvector(centred(i) * dither, Vector<T, H>));
        }
        store(&sums_[j], load<double>(&sums_[j]) + sum);
        store(&squares_[j], load<double>(&squares_[j]) + square);
    }

    const Dense<In> m_;
    const GramSums to_;
    Tiles tiles_;
    const Buffer<double> line_shift_, place_shift_, sums_, squares_;
    double dither_ = 1;
    decltype(Vector<double>{} != Vector<double>{}) inexact_ = {};
};

/// Whole numbers are summed exactly as far as they last. With `coarseness`, the rest goes into narrower lanes.
template <class In>
void dense_gram(const Dense<In>& m, const GramSums& to, bool single, double* coarseness, std::uint64_t seed) {
    Index done = m.length ? 0 : m.lines;
#if defined(__x86_64__) || defined(PCAKIT_DOTPROD)
    bool whole = done < m.lines;  // judged first by one line, to spare other data a wasted strip
    for (Index j = 0; whole && j < m.length; ++j) {
        const double y = (m.values[j * m.place_stride] - m.shift[m.by_line ? 0 : j]) * to.scale[0];
        whole = y == std::rint(y);
    }
#if defined(PCAKIT_VNNI) || defined(PCAKIT_DOTPROD)
    using PlainGram = ByteGram;
#else
    using PlainGram = PairGram;
#endif
    if constexpr (std::is_same_v<In, float>)
        if (whole && has_plain_rows(m, to)) done = PlainGram(m, to).run();
#endif
#if defined(__x86_64__)
    if (whole && done < m.lines) done = DenseGram<Lane, In>(m, to).run(done);
#endif
    if (done == m.lines) return;
    if (coarseness && single) RoundedGram<In>(m, to, coarseness, seed).run(done);
    else if (coarseness && std::is_same_v<In, double>) DenseGram<float, In>(m, to).run(done, coarseness, seed);
    else single ? DenseGram<float, In>(m, to).run(done) : DenseGram<double, In>(m, to).run(done);
}

}  // namespace pcakit
