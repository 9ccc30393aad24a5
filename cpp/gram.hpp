// The Gram matrix of a dense block: centred and scaled while it is packed, and summed into doubles.
#pragma once

#include <cmath>

#include "dense.hpp"

namespace pcakit {

/// With Y = diag(scale) M, adds Y'Y to the upper triangle of `gram`, Y' coefficients to `sums`,
/// and the diagonal of Y'Y, free of T's rounding, to `squares`. Entries below the diagonal are scratch.
struct GramSums {
    const double *scale, *coefficients;  // lines
    double *gram, *sums, *squares;       // length x length, length, length
};

/// Two 16-bit integers, of consecutive lines. One instruction multiplies both and adds them up, exactly.
using Pair = std::int32_t;
/// If no place's squares add up to more, every value fits in 16 bits and every sum of products in 32.
constexpr double largest_square = 32767.0 * 32767.0;

/// sum += x * factor. `Vnni` is for processors that multiply pairs and add them on in a single instruction.
template <class T, bool Vnni>
PCAKIT_INLINE void add_product(Vector<T>& sum, Vector<T> x, T factor) {
    if constexpr (!std::is_same_v<T, Pair>) {
        sum += x * factor;
#if defined(__AVX512F__)
    } else if constexpr (Vnni) {
        Vector<T> own = sum;  // an array's element would be kept in memory
        asm("vpdpwssd %2, %1, %0" : "+v"(own) : "v"(x), "v"(Vector<T>{} + factor));
        sum = own;
    } else {
        sum += Vector<T>(_mm512_madd_epi16(__m512i(x), _mm512_set1_epi32(factor)));
#elif defined(__AVX2__)
    } else {
        sum += Vector<T>(_mm256_madd_epi16(__m256i(x), _mm256_set1_epi32(factor)));
#elif defined(__x86_64__)
    } else {
        sum += Vector<T>(_mm_madd_epi16(__m128i(x), _mm_set1_epi32(factor)));
#endif
    }
}

template <class T, class In, bool Vnni = false>
class DenseGram {
    static constexpr bool paired = std::is_same_v<T, Pair>;
    static constexpr int W = lanes<T>, H = lanes<double>;
    static constexpr int R = std::min(W, registers / 4);  // a register tile is R rows by 3 vectors
    static constexpr Index depth = 256 << paired;          // the longest run summed in T
    static constexpr Index panel = (256 + 1) * W;          // the spare line keeps panels in different cache sets

  public:
    DenseGram(const Dense<In>& m, const GramSums& to)
        : m_(m), to_(to), panels_((m.length + W - 1) / W), packed_(panels_ * panel), line_shift_(m.lines),
          place_shift_(panels_ * W), sums_(panels_ * W), squares_(panels_ * W) {
        if (m.by_line) std::copy_n(m.shift, m.lines, line_shift_.data());
        else std::copy_n(m.shift, m.length, place_shift_.data());
        std::fill(&place_shift_[m.length], &place_shift_[panels_ * W], place_shift_[m.length - 1]);
    }

    /// From this line on. Returns the first one left undone: pairs stop where Y is not all small integers.
    Index run(Index first) {
        for (; first < m_.lines; first += depth) {
            const Index count = std::min(depth, m_.lines - first);
            pack(first, count);
            for (int h = 0; h < H; ++h)
                if (inexact_[h]) return first;
            ahead_ = lines_from(first + count);
            multiply((count + paired) >> paired);
            for (Index j = 0; j < m_.length; ++j) {
                to_.sums[j] += std::exchange(sums_[j], 0);
                to_.squares[j] += std::exchange(squares_[j], 0);
            }
        }
        return m_.lines;
    }

  private:
    /// The next lines to be packed, which arrive from memory while these are multiplied.
    Prefetcher lines_from(Index first) const {
        const Index count = std::min(depth, m_.lines - first), size = sizeof(In);
        if (count == 0) return {};
        const char* start = reinterpret_cast<const char*>(m_.line(first));
        if (m_.place_stride == 1) return {start, count, m_.line_stride * size, m_.length * size};
        if (m_.line_stride == 1) return {start, m_.length, m_.place_stride * size, count * size};
        return {};
    }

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
                    pack_strip(first, from, to, j, [&at](const In* x) {
                        Vector<In, H> y;
                        PCAKIT_UNROLL for (int h = 0; h < H; ++h) y[h] = x[at[h]];
                        return load<double>(reinterpret_cast<const In*>(&y));
                    });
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
        T* packed = &packed_[j / W * panel + j % W];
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
                const Vector<Pair, H> rounded = __builtin_convertvector(y, Vector<Pair, H>);
                inexact |= load<double>(reinterpret_cast<const Pair*>(&rounded)) != y;
                return Halves(rounded);
            };
            for (Index i = from; i < to; i += 2) {
                const Halves low = whole(i), high = i + 1 < to ? whole(i + 1) : Halves{};
                store(packed + i / 2 * W, (low & 0xffff) | high << 16);
            }
            inexact_ = inexact | (square + load<double>(&squares_[j]) > largest_square);
        } else {
            for (Index i = from; i < to; ++i) store(packed + i * W, __builtin_convertvector(centred(i), Vector<T, H>));
        }
        store(&sums_[j], load<double>(&sums_[j]) + sum);
        store(&squares_[j], load<double>(&squares_[j]) + square);
    }

    void multiply(Index count) {
        for (Index end = panels_; end > 0; end -= 3)
            for (Index row = 0; row < std::min(end * W, m_.length); row += R) {
                const Index start = std::max(end - 3, row / W);
                if (end - start == 3) tile<3>(count, row, start);
                else if (end - start == 2) tile<2>(count, row, start);
                else tile<1>(count, row, start);
            }
    }

    template <int N>
    void tile(Index count, Index row, Index first_panel) {
        const T* left = &packed_[row / W * panel + row % W];
        const T* right = &packed_[first_panel * panel];
        const Index length = m_.length, column = first_panel * W;
        const Index rows = std::min<Index>(R, length - row), columns = std::min<Index>(N * W, length - column);
        double* gram = to_.gram + row * length + column;
        for (Index r = 0; r < rows; ++r)
            for (Index c = 0; c < columns; c += 8) __builtin_prefetch(gram + r * length + c, 1, 2);

        Vector<T> sums[R][N] = {};
        Prefetcher ahead = ahead_;
        for (Index i = 0; i < count; ++i) {
            if (i % 2 == 0) ahead.next();
            Vector<T> x[N];
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) x[n] = load<T>(right + n * panel + i * W);
            PCAKIT_UNROLL for (int r = 0; r < R; ++r)
                PCAKIT_UNROLL for (int n = 0; n < N; ++n) add_product<T, Vnni>(sums[r][n], x[n], left[i * W + r]);
        }
        ahead_ = ahead;
        alignas(64) T totals[R][N * W];
        PCAKIT_UNROLL for (int r = 0; r < R; ++r)
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) store(&totals[r][n * W], sums[r][n]);
        for (Index r = 0; r < rows; ++r, gram += length) {
            Index c = 0;
            for (; c + H <= columns; c += H) store(gram + c, load<double>(gram + c) + load<double>(&totals[r][c]));
            for (; c < columns; ++c) gram[c] += totals[r][c];
        }
    }

    const Dense<In> m_;
    const GramSums to_;
    const Index panels_;
    const Buffer<T> packed_;
    const Buffer<double> line_shift_, place_shift_, sums_, squares_;
    Prefetcher ahead_;
    decltype(Vector<double>{} != Vector<double>{}) inexact_ = {};
};

template <class In>
void dense_gram(const Dense<In>& m, const GramSums& to, bool single) {
    Index done = m.length ? 0 : m.lines;
#if defined(__x86_64__)
    bool whole = done < m.lines;  // judged first by one line, to spare other data a wasted strip
    for (Index j = 0; whole && j < m.length; ++j) {
        const double y = (m.values[j * m.place_stride] - m.shift[m.by_line ? 0 : j]) * to.scale[0];
        whole = y == std::rint(y);
    }
    const bool vnni = vector_bytes == 64 && __builtin_cpu_supports("avx512vnni");
    if (whole) done = vnni ? DenseGram<Pair, In, vector_bytes == 64>(m, to).run(0) : DenseGram<Pair, In>(m, to).run(0);
#endif
    if (done < m.lines) single ? DenseGram<float, In>(m, to).run(done) : DenseGram<double, In>(m, to).run(done);
}

}  // namespace pcakit
