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

/// A unit eigenvector for the eigenvalue in each lane, by a twisted factorisation (Parlett and Dhillon, 1997).
/// T - value is eliminated from both ends, and the two meet at the entry where the vector is largest.
class Twister {
    static constexpr int W = lanes<double>;
    using Doubles = Vector<double>;

  public:
    explicit Twister(const Tridiagonal& t) : t_(t), down_(t.size * W), up_(t.size * W), entries_(t.size * W) {}

    void run(const double* values, Index count, double* vectors) const {
        for (Index from = 0; from < count; from += W) {
            Doubles value;
            for (int lane = 0; lane < W; ++lane) value[lane] = values[std::min(from + lane, count - 1)];
            eliminate(value);
            const Doubles squares = solve(find_twists(value));
            for (int lane = 0; lane < std::min<Index>(W, count - from); ++lane) {
                const double factor = 1 / std::sqrt(squares[lane]);
                double* vector = vectors + (from + lane) * t_.size;
                for (Index i = 0; i < t_.size; ++i) vector[i] = entries_[i * W + lane] * factor;
            }
        }
    }

  private:
    static PCAKIT_INLINE Doubles magnitude(Doubles x) { return Doubles(Vector<std::uint64_t>(x) & ~0ull >> 1); }
    /// Puts `instead` in the lanes whose size is below `least`.
    static PCAKIT_INLINE Doubles unless_tiny(Doubles x, double least, double instead) {
        return magnitude(x) < least ? Doubles{} + instead : x;
    }
    static PCAKIT_INLINE Doubles at(const Buffer<double>& lines, Index i) { return load<double>(&lines[i * W]); }

    /// Finds the pivots from either end.
    void eliminate(Doubles value) const {
        const auto nonzero = [](Doubles pivot) { return unless_tiny(pivot, 1e-100, 1e-100); };
        const Index last = t_.size - 1;
        Doubles down = nonzero(t_.diagonal[0] - value), up = nonzero(t_.diagonal[last] - value);
        store(&down_[0], down);
        store(&up_[last * W], up);
        for (Index i = 0, j = last - 1; i < last; ++i, --j) {
            down = nonzero(t_.diagonal[i + 1] - value - t_.beside[i] * t_.beside[i] / down);
            up = nonzero(t_.diagonal[j] - value - t_.beside[j] * t_.beside[j] / up);
            store(&down_[(i + 1) * W], down);
            store(&up_[j * W], up);
        }
    }

    /// The places at which the two eliminations meet with the least residual.
    Doubles find_twists(Doubles value) const {
        Doubles twist = {}, least = Doubles{} + HUGE_VAL;
        for (Index i = 0; i < t_.size; ++i) {
            const Doubles residual = magnitude(at(down_, i) + at(up_, i) - (t_.diagonal[i] - value));
            twist = residual < least ? Doubles{} + double(i) : twist;
            least = residual < least ? residual : least;
        }
        return twist;
    }

    /// Works outwards from an entry of 1 at the twist. Returns the sum of the entries' squares.
    Doubles solve(Doubles twist) const {
        const auto flushed = [](Doubles entry) { return unless_tiny(entry, 1e-200, 0); };  // subnormals are slow
        Doubles entry = {}, squares = {};
        for (Index i = t_.size - 1; i >= 0; --i) {  // which leaves 0 after the twist
            if (i + 1 < t_.size) entry = flushed(-t_.beside[i] / at(down_, i) * entry);
            entry = twist == double(i) ? Doubles{} + 1 : entry;
            store(&entries_[i * W], entry);
        }
        for (Index i = 0; i < t_.size; ++i) {
            if (i > 0) entry = twist < double(i) ? flushed(-t_.beside[i - 1] / at(up_, i) * entry) : at(entries_, i);
            const Doubles kept = unless_tiny(entry, 1e-30, 0);  // so that later products do not underflow
            store(&entries_[i * W], kept);
            squares += kept * kept;
        }
        return squares;
    }

    const Tridiagonal t_;
    const Buffer<double> down_, up_, entries_;  // a lane for each eigenvalue
};

/// The length of T v - value v.
inline double tridiagonal_residual(const Tridiagonal& t, double value, const double* v) {
    constexpr int W = lanes<double>;
    Vector<double> squares = {};
    const auto add_entry = [&](Index i) {
        double missed = (t.diagonal[i] - value) * v[i];
        if (i > 0) missed += t.beside[i - 1] * v[i - 1];
        if (i + 1 < t.size) missed += t.beside[i] * v[i + 1];
        squares[0] += missed * missed;
    };
    Index i = 1;
    for (; i + W < t.size; i += W) {
        Vector<double> missed = (load<double>(t.diagonal + i) - value) * load<double>(v + i);
        missed += load<double>(t.beside + i - 1) * load<double>(v + i - 1);
        missed += load<double>(t.beside + i) * load<double>(v + i + 1);
        squares += missed * missed;
    }
    for (; i < t.size; ++i) add_entry(i);
    add_entry(0);
    return std::sqrt(sum_lanes<double>(squares));
}

}  // namespace pcakit
