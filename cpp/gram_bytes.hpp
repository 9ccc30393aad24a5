// Exact Gram sums of values that fit in a byte, as pixels and quantised embeddings do. Needs VNNI, or Arm's dot product.
#pragma once

#include "gram_plain.hpp"

namespace pcakit {

/// Lanes of four bytes u = value - lowest, from 0 to 255. The tiles sum u'(u - bias), and one correction gives Y'Y.
class ByteArithmetic {
    using Bits = Vector<std::uint32_t>;

  public:
    using Tiles = GramTiles<Lane, 4>;

    ByteArithmetic(const Dense<float>& m, const GramSums& to)
        : m_(m), to_(to), lowest_(*std::min_element(m.values, m.values + m.length) < 0 ? -128 : 0),
          sums_(Tiles::padded(m.length)), diagonal_(Tiles::padded(m.length)), offsets_(Tiles::padded(m.length)) {
        for (Index j = 0; j < m.length; ++j) offsets_[j] = m.shift[j] - lowest_;
    }

    bool pack(Strip strip, Tiles& tiles) {
        std::fill_n(sums_.data(), Tiles::padded(m_.length), 0);
        std::fill_n(diagonal_.data(), Tiles::padded(m_.length), 0);
        Bits strays = {};
        for (Index i = 0; i < strip.count; i += 4) {
            for (Index j = 0; j < m_.length; j += Tiles::W) {
                const Index rest = m_.length - j;
                Bits bytes = {};
                PCAKIT_UNROLL for (int line = 0; line < 4; ++line) {
                    if (i + line == strip.count) break;
                    const Vector<float> values = load_first(m_.line(strip.first + i + line) + j, rest);
                    const Bits u = whole_part(values, strays) - std::uint32_t(lowest_);
                    strays |= u >> 8;
                    bytes |= u << 8 * line;
                }
                store(tiles.at(j) + i / 4 * Tiles::W, bytes);
                add_dots_at(&sums_[j], Bits{} + 0x01010101, bytes);
                add_dots_at(&diagonal_[j], bytes ^ byte_bias * 0x01010101u, bytes);
            }
            if (any_lane(strays)) return false;
        }
        return true;
    }

    /// With a = shift - lowest and s the sums of u: (u - a)'(u - a) = u'(u - bias) + s (bias - a)' - a (s - n a)'.
    auto finisher(Strip strip) const {
        const double n = double(strip.count);
        const double* a = offsets_.data();
        const Lane* s = sums_.data();
        return [n, a, s](Index i, Index j, Vector<double> totals) {
            const Vector<double> a_j = load<double>(a + j);
            return totals + double(s[i]) * (Tiles::bias - a_j) - a[i] * (load<double>(s + j) - n * a_j);
        };
    }

    void add_sums(Strip strip) {
        const double n = double(strip.count);
        const double* a = offsets_.data();
        const Lane* s = sums_.data();
        for (Index j = 0; j < m_.length; ++j) {
            to_.sums[j] += s[j] - n * a[j];
            to_.squares[j] += diagonal_[j] + s[j] * (byte_bias - a[j]) - a[j] * (s[j] - n * a[j]);
        }
    }

  private:
    static PCAKIT_INLINE void add_dots_at(Lane* totals, Bits signed_bytes, Bits bytes) {
        Vector<Lane> sum = load<Lane>(totals);
        add_dots<4>(sum, Vector<Lane>(signed_bytes), Vector<Lane>(bytes));
        store(totals, sum);
    }

    const Dense<float> m_;
    const GramSums to_;
    const int lowest_;
    const Buffer<Lane> sums_, diagonal_;  // of u and u (u - byte_bias), over a strip
    const Buffer<double> offsets_;
};

}  // namespace pcakit
