// Three arithmetics that take any dense block, since they centre and scale it in float64 while they pack it.
#pragma once

#include "gram_strips.hpp"

namespace pcakit {

/// Works out the cells of Y = diag(scale) M, and keeps their sums and squares over a strip.
template <class In>
class Centring {
    static constexpr int H = lanes<double>;

  public:
    Centring(const Dense<In>& m, const GramSums& to)
        : m_(m), to_(to), line_shift_(m.lines), place_shift_(round_up(m.length, H)), sums_(round_up(m.length, H)),
          squares_(round_up(m.length, H)) {
        if (m.by_line) std::copy_n(m.shift, m.lines, line_shift_.data());
        else std::copy_n(m.shift, m.length, place_shift_.data());
        std::fill(&place_shift_[m.length], &place_shift_[round_up(m.length, H)], place_shift_[m.length - 1]);
    }

    /// Cuts a strip into patches, in the order in which it lies in memory, and calls visit(j, from, to, centred) on each.
    /// A patch has H places from j, in the strip's lines `from` to `to`. The visitor calls centred(i) once for each.
    template <class Visit>
    void each_patch(Strip strip, Visit visit) {
        const bool contiguous = m_.place_stride == 1;
        const Index height = contiguous ? 8 : strip.count;
        for (Index from = 0; from < strip.count; from += height) {
            const Index to = std::min(from + height, strip.count);
            for (Index j = 0; j < m_.length; j += H) {
                const Index stride = m_.place_stride, rest = m_.length - j;
                if (rest >= H && contiguous) {
                    visit_patch(strip.first, from, to, j, visit, [](const In* x) { return load<double>(x); });
                } else {
                    // Places past the end repeat the last one, and their products are never stored.
                    Index offsets[H];
                    for (int h = 0; h < H; ++h) offsets[h] = std::min<Index>(h, rest - 1) * stride;
                    visit_patch(strip.first, from, to, j, visit, [&offsets](const In* x) { return load_at(x, offsets); });
                }
            }
        }
    }

    Index length() const { return m_.length; }
    /// The sum of each place's squares over the strip. The spare places that follow repeat the last.
    const double* squares() const { return squares_.data(); }

    /// Hands the strip's sums and squares over to the caller's, and starts them again from 0.
    void add_sums() {
        for (Index j = 0; j < m_.length; ++j) {
            to_.sums[j] += std::exchange(sums_[j], 0);
            to_.squares[j] += std::exchange(squares_[j], 0);
        }
        std::fill(&squares_[m_.length], &squares_[round_up(m_.length, H)], 0);
    }

  private:
    template <class Visit, class Read>
    PCAKIT_INLINE void visit_patch(Index first, Index from, Index to, Index j, Visit visit, Read read) {
        const Vector<double> shift = load<double>(&place_shift_[j]);
        const In* x = m_.line(first) + j * m_.place_stride;
        const Index stride = m_.line_stride;
        const double* line_shift = &line_shift_[first];
        const double* scale = to_.scale + first;
        const double* coefficients = to_.coefficients + first;
        Vector<double> sum = {}, square = {};
        const auto centred = [&](Index i) __attribute__((always_inline)) {
            const Vector<double> y = (read(x + i * stride) - shift - line_shift[i]) * scale[i];
            sum += y * coefficients[i];
            square += y * y;
            return y;
        };
        visit(j, from, to, centred);
        store(&sums_[j], load<double>(&sums_[j]) + sum);
        store(&squares_[j], load<double>(&squares_[j]) + square);
    }

    const Dense<In> m_;
    const GramSums to_;
    const Buffer<double> line_shift_, place_shift_, sums_, squares_;
};

/// Lanes of float64.
template <class In>
class DoubleArithmetic {
  public:
    using Tiles = GramTiles<double, 1>;

    DoubleArithmetic(const Dense<In>& m, const GramSums& to) : centring_(m, to) {}

    bool pack(Strip strip, Tiles& tiles) {
        centring_.each_patch(strip, [&](Index j, Index from, Index to, auto centred) __attribute__((always_inline)) {
            double* packed = tiles.at(j);
            for (Index i = from; i < to; ++i) store(packed + i * Tiles::W, centred(i));
        });
        return true;
    }

    KeepTotals finisher(Strip) const { return {}; }
    void add_sums(Strip) { centring_.add_sums(); }

  private:
    Centring<In> centring_;
};

/// Lanes of float32. Each strip has a random scale, so that even equal strips have unrelated errors.
template <class In>
class DitheredArithmetic {
  public:
    using Tiles = GramTiles<float, 1>;

    /// Unless it is null, `quartics` adds up, for each place, the square of every strip's sum of squares.
    DitheredArithmetic(const Dense<In>& m, const GramSums& to, double* quartics, std::uint64_t seed)
        : centring_(m, to), quartics_(quartics), seed_(seed) {}

    bool pack(Strip strip, Tiles& tiles) {
        const double dither = dither_of(strip);
        centring_.each_patch(strip, [&tiles, dither](Index j, Index from, Index to, auto centred) __attribute__((always_inline)) {
            float* packed = tiles.at(j);
            for (Index i = from; i < to; ++i)
                store(packed + i * Tiles::W, __builtin_convertvector(centred(i) * dither, Vector<float, lanes<double>>));
        });
        return true;
    }

    auto finisher(Strip strip) const {
        const double dither = dither_of(strip);
        const double undo = 1 / (dither * dither);
        return [undo](Index, Index, Vector<double> totals) { return totals * undo; };
    }

    void add_sums(Strip) {
        const double* squares = centring_.squares();
        for (Index j = 0; quartics_ && j < centring_.length(); ++j) quartics_[j] += squares[j] * squares[j];
        centring_.add_sums();
    }

  private:
    /// The strip's scale, which is uniform between 1 and 2.
    double dither_of(Strip strip) const { return 1 + double(scrambled(seed_ + strip.first) >> 11) * 0x1p-53; }

    Centring<In> centring_;
    double* const quartics_;
    const std::uint64_t seed_;
};

/// Lanes of two 16-bit integers, whose sums are exact. A strip fits only if Y is all small whole numbers there.
template <class In>
class WholeArithmetic {
    static constexpr int H = lanes<double>;
    using Halves = Vector<std::uint32_t, H>;
    using Mask = decltype(Vector<double>{} != Vector<double>{});
    /// If no place's squares add up to more, every value fits in 16 bits and every sum of products in 32.
    static constexpr double largest_square = 32767.0 * 32767.0;

  public:
    using Tiles = GramTiles<Lane, 2>;

    WholeArithmetic(const Dense<In>& m, const GramSums& to) : centring_(m, to) {}

    bool pack(Strip strip, Tiles& tiles) {
        Mask inexact = {};
        centring_.each_patch(strip, [&](Index j, Index from, Index to, auto centred) __attribute__((always_inline)) {
            Mask inexact_here = {};  // a local, so that it stays in a register
            const auto whole = [&](Index i) __attribute__((always_inline)) {
                const Vector<double> y = centred(i);
                const Vector<Lane, H> rounded = __builtin_convertvector(y, Vector<Lane, H>);
                inexact_here |= load<double>(reinterpret_cast<const Lane*>(&rounded)) != y;
                return Halves(rounded);
            };
            Lane* packed = tiles.at(j);
            for (Index i = from; i < to; i += 2) {
                const Halves low = whole(i);
                const Halves high = i + 1 < to ? whole(i + 1) : Halves{};
                store(packed + i / 2 * Tiles::W, (low & 0xffff) | high << 16);
            }
            inexact |= inexact_here;
        });
        for (Index j = 0; j < centring_.length(); j += H) inexact |= load<double>(centring_.squares() + j) > largest_square;
        return !any_lane(inexact);
    }

    KeepTotals finisher(Strip) const { return {}; }
    void add_sums(Strip) { centring_.add_sums(); }

  private:
    Centring<In> centring_;
};

}  // namespace pcakit
