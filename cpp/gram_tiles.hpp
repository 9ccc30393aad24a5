// The products of a strip of lines that has been packed, added into the upper triangle of a Gram matrix.
#pragma once

#include "dense.hpp"
#if defined(PCAKIT_AMX)
#include "gram_amx.hpp"
#endif

namespace pcakit {

/// With Y = diag(scale) M, adds Y'Y to the upper triangle of `gram`, Y' coefficients to `sums`,
/// and the diagonal of Y'Y, free of the lanes' rounding, to `squares`. Entries below the diagonal are scratch.
struct GramSums {
    const double *scale, *coefficients;  // lines
    double *gram, *sums, *squares;       // length x length, length, length
};

#if defined(PCAKIT_VNNI)
constexpr bool vnni = true;
constexpr int byte_bias = 128;  // VNNI takes one of two bytes as signed, so it is made so much less

/// sum += the products within each lane. Of bytes, x has signed ones and y unsigned ones.
template <int Lines>
PCAKIT_INLINE void add_dots(Vector<Lane>& sum, Vector<Lane> x, Vector<Lane> y) {
    Vector<Lane> running_sum = sum;  // GCC's intrinsic would copy every sum at every step
    if constexpr (Lines == 2) asm(PCAKIT_VNNI "vpdpwssd %1, %2, %0" : "+v"(running_sum) : "v"(x), "v"(y));
    else asm(PCAKIT_VNNI "vpdpbusd %1, %2, %0" : "+v"(running_sum) : "v"(x), "v"(y));
    sum = running_sum;
}
#elif defined(PCAKIT_DOTPROD)
constexpr bool vnni = false;
constexpr int byte_bias = 0;

/// sum += the products of the unsigned bytes within each lane.
template <int Lines>
PCAKIT_INLINE void add_dots(Vector<Lane>& sum, Vector<Lane> x, Vector<Lane> y) {
    static_assert(Lines == 4);
    sum = Vector<Lane>(vdotq_u32(uint32x4_t(sum), uint8x16_t(x), uint8x16_t(y)));
}
#else
constexpr bool vnni = false;
constexpr int byte_bias = 0;
#endif

/// sum += x * factor, for lanes of `Lines` values.
template <class T, int Lines>
PCAKIT_INLINE void add_product(Vector<T>& sum, Vector<T> x, T factor) {
    if constexpr (Lines == 1) {
        sum += x * factor;
#if defined(PCAKIT_DOTPROD)
    } else if constexpr (Lines == 4) {
        add_dots<Lines>(sum, x, Vector<T>{} + factor);
#endif
    } else {
#if defined(PCAKIT_VNNI)
        add_dots<Lines>(sum, x, Vector<T>{} + factor);
#elif defined(__AVX512F__)
        sum += Vector<T>(_mm512_madd_epi16(__m512i(x), _mm512_set1_epi32(factor)));
#elif defined(__AVX2__)
        sum += Vector<T>(_mm256_madd_epi16(__m256i(x), _mm256_set1_epi32(factor)));
#elif defined(__x86_64__)
        sum += Vector<T>(_mm_madd_epi16(__m128i(x), _mm_set1_epi32(factor)));
#else
        sum += (x >> 16) * (factor >> 16) + (Vector<T>(Vector<std::uint32_t>(x) << 16) >> 16) * std::int16_t(factor);
#endif
    }
}

/// A strip lies in panels of W places each, with a vector for every `Lines` lines.
template <class T, int Lines>
class VectorGramTiles {
    static constexpr int H = lanes<double>;

  public:
    static constexpr int W = lanes<T>;
    static constexpr Index depth = 256 * Lines;  // the longest run summed in T
    static constexpr int bias = byte_bias;       // of two bytes, the second counts as so much less
    /// The greatest length of a place's 16-bit numbers, as a vector. By Cauchy-Schwarz no sum passes 2^31 if no length
    /// passes 46340. Rounding adds under 23.
    static constexpr double longest = 46300;

    VectorGramTiles(Index length, double* gram)
        : length_(length), panels_(padded(length) / W), gram_(gram), packed_(panels_ * panel) {}

    /// A line's length with the spare places of its last panel.
    static Index padded(Index length) { return round_up(length, W); }
    /// Where the first lane of this place lies. Its next ones follow every W.
    T* at(Index place) const { return &packed_[place / W * panel + place % W]; }

    /// Adds the strip of m's lines that begins at `first`, while the next arrives from memory.
    /// finish(i, j, totals) gives the entries of row i from column j on, from the sums of their lanes' products.
    template <class In, class Finish>
    void multiply(const Dense<In>& m, Index first, Finish finish) {
        const Index count = std::min(depth, m.lines - first);
        const Index steps = (count + Lines - 1) / Lines;
        ahead_ = prefetcher(m, first + count);
        for (Index end = panels_; end > 0; end -= C)
            for (Index row = 0; row < std::min(end * W, length_); row += R) {
                const Index start = std::max(end - C, row / W);
                if (end - start == C) tile<C>(steps, row, start, finish);
                else if (end - start == 2) tile<2>(steps, row, start, finish);
                else tile<1>(steps, row, start, finish);
            }
    }

  private:
    // A register tile is R rows by C vectors. Without VNNI, an integer product needs a register of its own.
    static constexpr int R = std::min(W, registers / 4);
    static constexpr int C = Lines > 1 && !vnni && registers == 16 ? 2 : 3;
    static constexpr Index panel = (256 + 1) * W;  // the spare line keeps panels in different cache sets

    /// Walks over the strip that begins at `first`, if there is one and it is contiguous along either axis.
    template <class In>
    static Prefetcher prefetcher(const Dense<In>& m, Index first) {
        const Index count = std::min(depth, m.lines - first);
        if (!count) return {};
        const char* start = reinterpret_cast<const char*>(m.line(first));
        const Index size = sizeof(In);
        if (m.place_stride == 1) return {start, count, m.line_stride * size, m.length * size};
        if (m.line_stride == 1) return {start, m.length, m.place_stride * size, count * size};
        return {};
    }

    /// Adds the entries of R rows and N panels of columns to the matrix.
    template <int N, class Finish>
    void tile(Index steps, Index row, Index first_panel, Finish finish) {
        const Index length = length_, column = first_panel * W;
        const T *left = at(row), *right = at(column);
        const Index rows = std::min<Index>(R, length - row);
        const Index columns = std::min<Index>(N * W, length - column);
        double* gram = gram_ + row * length + column;
        for (Index r = 0; r < rows; ++r)
            for (Index c = 0; c < columns; c += 8) __builtin_prefetch(gram + r * length + c, 1, 2);

        Vector<T> sums[R][N] = {};
        const auto step = [&](Index i) __attribute__((always_inline)) {
            Vector<T> x[N];
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) {
                x[n] = load<T>(right + n * panel + i * W);
                if constexpr (Lines == 4) x[n] ^= Lane(bias * 0x01010101u);
                if constexpr (Lines == 1) x[n] = in_register(x[n]);
            }
            PCAKIT_UNROLL for (int r = 0; r < R; ++r)
                PCAKIT_UNROLL for (int n = 0; n < N; ++n) add_product<T, Lines>(sums[r][n], x[n], left[i * W + r]);
        };
        Prefetcher ahead = ahead_;
        Index i = 0;
        if constexpr (Lines == 1) {
            while (i + 4 <= steps && ahead.runs > 0) {
                ahead.next();
                ahead.next();
                PCAKIT_ROLLED for (const Index stop = i + 4; i < stop; ++i) step(i);
            }
        } else {
            for (; i + 2 <= steps && ahead.runs > 0; i += 2) {
                ahead.next();
                step(i);
                step(i + 1);
            }
        }
        for (; i < steps; ++i) step(i);
        ahead_ = ahead;

        alignas(64) T totals[R][N * W];
        PCAKIT_UNROLL for (int r = 0; r < R; ++r)
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) store(&totals[r][n * W], sums[r][n]);
        for (Index r = 0; r < rows; ++r, gram += length) {
            Index c = 0;
            const auto entries = [&] { return finish(row + r, column + c, load<double>(&totals[r][c])); };
            for (; c + H <= columns; c += H) store(gram + c, load<double>(gram + c) + entries());
            for (Index h = 0; c + h < columns; ++h) gram[c + h] += entries()[h];
        }
    }

    const Index length_, panels_;
    double* const gram_;
    const Buffer<T> packed_;
    Prefetcher ahead_;
};

#if defined(PCAKIT_AMX)
template <class T, int Lines>
using GramTiles = std::conditional_t<Lines == 1, VectorGramTiles<T, Lines>, AmxGramTiles<Lines>>;
#else
template <class T, int Lines>
using GramTiles = VectorGramTiles<T, Lines>;
#endif

}  // namespace pcakit
