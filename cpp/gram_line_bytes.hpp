// Exact Gram sums of bytes whose lines each have a whole shift, as a wide table's columns do. Needs VNNI, or Arm's
// dot product.
#pragma once

#include "gram_centred.hpp"

namespace pcakit {

/// Lanes of four bytes u = value - lowest, so that y = u - a for a whole number a of each line. The tiles sum
/// u'(u - bias), and one correction gives Y'Y.
class LineByteArithmetic {
    static constexpr int H = lanes<double>;
    using Bytes = Vector<std::uint32_t, H>;
    using Mask = decltype(Vector<double>{} != Vector<double>{});

  public:
    using Tiles = GramTiles<Lane, 4>;

    static bool suits(const Dense<float>& m, const GramSums& to) {
        const auto is_small_whole = [](double x) { return x == std::rint(x) && std::abs(x) < 256; };
        const auto is_one = [](double x) { return x == 1; };
        return m.by_line && std::all_of(m.shift, m.shift + m.lines, is_small_whole) &&
               std::all_of(to.scale, to.scale + m.lines, is_one);
    }

    LineByteArithmetic(const Dense<float>& m, const GramSums& to)
        : centring_(m, to), shift_(m.shift), lowest_(lowest_of(m)), sums_(Tiles::padded(m.length)),
          crossed_(Tiles::padded(m.length)) {}

    bool pack(Strip strip, Tiles& tiles) {
        std::fill_n(sums_.data(), Tiles::padded(centring_.length()), 0);
        std::fill_n(crossed_.data(), Tiles::padded(centring_.length()), 0);
        const double* shift = shift_ + strip.first;
        const double lowest = lowest_;
        Mask strays = {};
        centring_.each_patch(strip, [&](Index j, Index from, Index to, auto centred) __attribute__((always_inline)) {
            Vector<double> sum = load<double>(&sums_[j]), crossed = load<double>(&crossed_[j]);
            Mask strays_here = {};  // a local, so that it stays in a register
            Lane* packed = tiles.at(j);
            for (Index i = from; i < to; i += 4) {
                Bytes bytes = {};
                PCAKIT_UNROLL for (int line = 0; line < 4; ++line) {
                    if (i + line == to) break;
                    const double a = shift[i + line] - lowest;
                    const Vector<double> u = centred(i + line) + a;
                    const Vector<Lane, H> byte = __builtin_convertvector(u, Vector<Lane, H>) & 255;
                    strays_here |= load<double>(reinterpret_cast<const Lane*>(&byte)) != u;
                    sum += u;
                    crossed += u * a;
                    bytes |= Bytes(byte) << 8 * line;
                }
                store(packed + i / 4 * Tiles::W, bytes);
            }
            store(&sums_[j], sum);
            store(&crossed_[j], crossed);
            strays |= strays_here;
        });
        return !any_lane(strays);
    }

    /// With s and t the sums of u and of a u: (u - a)'(u - a) = u'(u - bias) + bias s 1' - t 1' - 1 t' + a'a.
    auto finisher(Strip strip) const {
        double squares = 0;
        for (Index i = strip.first; i < strip.first + strip.count; ++i) squares += (shift_[i] - lowest_) * (shift_[i] - lowest_);
        return [squares, s = sums_.data(), t = crossed_.data()](Index i, Index j, Vector<double> totals) {
            return totals + (Tiles::bias * s[i] - t[i] + squares) - load<double>(t + j);
        };
    }

    void add_sums(Strip) { centring_.add_sums(); }

  private:
    /// The lowest value of the type that the cells seem to have had, by the first line and the shifts.
    static double lowest_of(const Dense<float>& m) {
        bool is_signed = *std::min_element(m.shift, m.shift + m.lines) < 0;
        for (Index j = 0; j < m.length; ++j) is_signed |= m.values[j * m.place_stride] < 0;
        return is_signed ? -128 : 0;
    }

    Centring<float> centring_;
    const double* const shift_;
    const double lowest_;
    const Buffer<double> sums_, crossed_;  // s and t, over a strip
};

}  // namespace pcakit
