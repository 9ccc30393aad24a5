// The one loop of every dense Gram sum: take a strip of lines, pack it into lanes, and multiply it.
#pragma once

#include "gram_tiles.hpp"

namespace pcakit {

/// The lines of a block that are packed and multiplied at a time.
struct Strip {
    Index first, count;
};

/// Adds the lines from `first` on to the Gram sums. Returns the first line left undone, which starts a strip whose
/// values the arithmetic cannot hold. An arithmetic supplies only this:
///
///   Tiles               the kind of lane, and with it the depth of a strip
///   pack(strip, tiles)  writes the strip into the tiles, or returns false if its values do not fit
///   finisher(strip)     the function that turns sums of the lanes' products into entries of the matrix
///   add_sums(strip)     adds the strip's share of `sums` and `squares`, once it has been multiplied
template <class In, class Arithmetic>
Index add_strips(const Dense<In>& m, const GramSums& to, Index first, Arithmetic arithmetic) {
    using Tiles = typename Arithmetic::Tiles;
    Tiles tiles(m.length, to.gram);
    for (; first < m.lines; first += Tiles::depth) {
        const Strip strip = {first, std::min(Tiles::depth, m.lines - first)};
        if (!arithmetic.pack(strip, tiles)) return first;
        tiles.multiply(m, first, arithmetic.finisher(strip));
        arithmetic.add_sums(strip);
    }
    return m.lines;
}

/// The finisher for lanes that hold the values themselves, whose sums of products are the entries already.
struct KeepTotals {
    PCAKIT_INLINE Vector<double> operator()(Index, Index, Vector<double> totals) const { return totals; }
};

/// Whether any lane has a bit set.
template <class V>
PCAKIT_INLINE bool any_lane(V bits) {
    for (std::size_t lane = 0; lane < sizeof bits / sizeof bits[0]; ++lane)
        if (bits[lane]) return true;
    return false;
}

/// SplitMix64, which makes unrelated bits of neighbouring seeds.
inline std::uint64_t scrambled(std::uint64_t seed) {
    std::uint64_t z = (seed + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    return (z ^ z >> 27) * 0x94d049bb133111eb;
}

}  // namespace pcakit
