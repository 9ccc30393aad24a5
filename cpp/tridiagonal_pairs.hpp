// Eigenvalues and eigenvectors of a tridiagonal matrix whose norm is at most 1. Each is found apart from the others.
#pragma once

#include "simd.hpp"

namespace pcakit {

struct Tridiagonal {
    const double *diagonal, *beside;  // size, size - 1
    Index size;
};

/// Bisects with Sturm's counts, for an eigenvalue in each lane. The leading minors of T - shift change sign once for
/// each eigenvalue below the shift, and unlike their ratios they need no division.
class Bisector {
    static constexpr int W = lanes<double>, N = registers / 5;  // N vectors at a time hide the latency
    using Doubles = Vector<double>;
    using Bits = Vector<std::uint64_t>;
    /// The search is over the bits of a double, so that small eigenvalues have as many digits as large ones.
    static constexpr int exponent_bits = 7;
    static constexpr std::uint64_t one = std::uint64_t(1023) << 52, lowest = (1024 - (1ull << exponent_bits)) << 52;

  public:
    explicit Bisector(const Tridiagonal& t) : t_(t), squares_(t.size) {
        // If a square were 0, a minor of 0 would make all the later ones 0.
        for (Index i = 1; i < t.size; ++i) squares_[i] = std::max(t.beside[i - 1] * t.beside[i - 1], 1e-60);
    }

    /// Finds `count` eigenvalues to so many bits, from the `first` largest down. One below 2^-127 is given as 0.
    void run(Index first, Index count, int bits, double* values) const {
        for (Index from = 0; from < count; from += N * W) {
            std::uint64_t n_smaller[N * W];  // than the lane's eigenvalue
            for (int lane = 0; lane < N * W; ++lane) n_smaller[lane] = t_.size - 1 - first - std::min(from + lane, count - 1);
            Bits lower[N];
            std::fill_n(lower, N, Bits{} + lowest);
            std::uint64_t step = std::uint64_t(1) << (52 + exponent_bits - 1);
            for (int halving = 0; halving < exponent_bits + bits; ++halving, step /= 2) {
                Doubles shifts[N];
                Bits below[N];
                for (int n = 0; n < N; ++n) shifts[n] = Doubles(lower[n] + step);
                count_below(shifts, below);
                for (int n = 0; n < N; ++n) lower[n] += Bits(below[n] <= load<std::uint64_t>(n_smaller + n * W)) & step;
            }
            for (int lane = 0; lane < std::min<Index>(N * W, count - from); ++lane) {
                const Bits found = lower[lane / W];
                values[from + lane] = found[lane % W] == lowest ? 0 : Doubles(found + step)[lane % W];
            }
        }
    }

  private:
    PCAKIT_INLINE void count_below(const Doubles (&shifts)[N], Bits (&below)[N]) const {
        Doubles minor[N], earlier[N] = {};
        PCAKIT_UNROLL for (int n = 0; n < N; ++n) {
            minor[n] = Doubles{} + 1;
            below[n] = Bits{};
        }
        const auto step = [&](Index i) __attribute__((always_inline)) {
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) {
                const Doubles next = (t_.diagonal[i] - shifts[n]) * minor[n] - squares_[i] * earlier[n];
                below[n] += (Bits(next) ^ Bits(minor[n])) >> 63;
                earlier[n] = std::exchange(minor[n], next);
            }
        };
        Index i = 0;
        for (; i + 4 <= t_.size; i += 4) {
            PCAKIT_UNROLL for (int u = 0; u < 4; ++u) step(i + u);
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) {  // by a power of 2, back to about 1
                const Doubles size = Doubles(Bits(minor[n]) & ~0ull >> 1) + Doubles(Bits(earlier[n]) & ~0ull >> 1);
                const Doubles factor = Doubles(2 * one - (Bits(size) & ~0ull << 52));
                minor[n] *= factor;
                earlier[n] *= factor;
            }
        }
        for (; i < t_.size; ++i) step(i);
    }

    const Tridiagonal t_;
    const Buffer<double> squares_;
};

/// A unit eigenvector for each eigenvalue, by a twisted factorisation (Parlett and Dhillon, 1997). T - value is
/// eliminated from both ends, and the two meet at the entry where the vector is largest.
inline void tridiagonal_vectors(const Tridiagonal& t, const double* values, Index count, double* vectors) {
    const Index size = t.size, last = size - 1;
    const Buffer<double> down(size), up(size);  // the pivots from either end
    const auto nonzero = [](double pivot) { return std::abs(pivot) < 1e-100 ? 1e-100 : pivot; };
    const auto flushed = [](double entry) { return std::abs(entry) < 1e-200 ? 0 : entry; };  // subnormals are slow
    for (Index v = 0; v < count; ++v, vectors += size) {
        const double value = values[v];
        down[0] = nonzero(t.diagonal[0] - value);
        up[last] = nonzero(t.diagonal[last] - value);
        for (Index i = 0, j = last - 1; i < last; ++i, --j) {
            down[i + 1] = nonzero(t.diagonal[i + 1] - value - t.beside[i] * t.beside[i] / down[i]);
            up[j] = nonzero(t.diagonal[j] - value - t.beside[j] * t.beside[j] / up[j + 1]);
        }
        Index twist = 0;
        double least = HUGE_VAL;
        for (Index i = 0; i < size; ++i) {
            const double residual = std::abs(down[i] + up[i] - (t.diagonal[i] - value));
            if (residual < least) {
                least = residual;
                twist = i;
            }
        }
        vectors[twist] = 1;
        for (Index i = twist - 1; i >= 0; --i) vectors[i] = flushed(-t.beside[i] / down[i] * vectors[i + 1]);
        for (Index i = twist; i < last; ++i) vectors[i + 1] = flushed(-t.beside[i] / up[i + 1] * vectors[i]);
        double squares = 0;
        for (Index i = 0; i < size; ++i) {
            if (std::abs(vectors[i]) < 1e-30) vectors[i] = 0;  // so that later products do not underflow
            squares += vectors[i] * vectors[i];
        }
        const double factor = 1 / std::sqrt(squares);
        for (Index i = 0; i < size; ++i) vectors[i] *= factor;
    }
}

}  // namespace pcakit
