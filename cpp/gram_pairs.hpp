// Exact Gram sums of small whole numbers in plain rows, such as pixels, on processors that cannot multiply bytes.
#pragma once

#include "gram_plain.hpp"

namespace pcakit {

/// Lanes of two 16-bit integers, as in `WholeArithmetic`, but without its way through float64.
class PairArithmetic {
    using Bits = Vector<std::uint32_t>;

  public:
    using Tiles = GramTiles<Lane, 2>;

    PairArithmetic(const Dense<float>& m, const GramSums& to)
        : m_(m), to_(to), shift_(Tiles::padded(m.length)), sums_(Tiles::padded(m.length)),
          squares_(Tiles::padded(m.length)) {
        std::copy_n(m.shift, m.length, shift_.data());
    }

    bool pack(Strip strip, Tiles& tiles) {
        Bits strays = {};
        for (Index from = 0; from < strip.count; from += 8) {
            const Index to = std::min(from + 8, strip.count);
            for (Index j = 0; j < m_.length; j += Tiles::W) strays |= pack_patch(strip.first, from, to, j, tiles.at(j));
        }
        return !any_lane(strays);
    }

    KeepTotals finisher(Strip) const { return {}; }

    void add_sums(Strip) {
        for (Index j = 0; j < m_.length; ++j) {
            to_.sums[j] += Lane(std::exchange(sums_[j], 0));
            to_.squares[j] += std::exchange(squares_[j], 0);
        }
    }

  private:
    /// With centred values no larger than this, a strip's sums of products stay within 31 bits.
    static constexpr std::uint32_t largest = 1024;
    static_assert(Tiles::depth * largest * largest < 1u << 31);

    /// Packs a few lines of the panel at place j. Returns some bits for each place that holds a value that does not fit.
    PCAKIT_INLINE Bits pack_patch(Index first, Index from, Index to, Index j, Lane* packed) {
        const Bits shift = Bits(load<Lane>(&shift_[j]));
        Bits sum = load<std::uint32_t>(&sums_[j]);
        Bits square = load<std::uint32_t>(&squares_[j]);
        Bits strays = {};
        const auto centred = [&](Index i) __attribute__((always_inline)) {
            const Bits y = whole_part(load_first(m_.line(first + i) + j, m_.length - j), strays) - shift;
            strays |= (y + largest) / (2 * largest);
            sum += y;
            square += y * y;
            return y;
        };
        for (Index i = from; i < to; i += 2) {
            const Bits low = centred(i);
            const Bits high = i + 1 < to ? centred(i + 1) : Bits{};
            store(packed + i / 2 * Tiles::W, (low & 0xffff) | high << 16);
        }
        store(&sums_[j], sum);
        store(&squares_[j], square);
        return strays;
    }

    const Dense<float> m_;
    const GramSums to_;
    const Buffer<Lane> shift_;
    const Buffer<std::uint32_t> sums_, squares_;  // over a strip
};

}  // namespace pcakit
