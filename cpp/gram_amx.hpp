// `GramTiles` for whole numbers with AMX, which multiplies only bytes. A 16-bit number is 256 high + low, with a signed
// high byte and an unsigned low one, so its products are four sums of bytes.
#pragma once

#include "amx.hpp"
#include "dense.hpp"

namespace pcakit {

/// The strip is multiplied a band at a time, in two halves: the two bytes of a panel, or two panels of single bytes.
template <int Lines>
class AmxGramTiles {
    static constexpr bool sliced = Lines == 2;
    static constexpr int H = lanes<double>;

  public:
    static constexpr int W = amx::side, bias = 0;
    static constexpr Index depth = 1024;
    static constexpr double longest = HUGE_VAL;

    AmxGramTiles(Index length, double* gram)
        : length_(length), bands_(padded(length) / band), gram_(gram), packed_(padded(length) / W * panel),
          left_(depth / 64 * 2 * amx::tile), totals_(4 * amx::tile) {}

    static Index padded(Index length) { return round_up(length, band); }
    Lane* at(Index place) const { return &packed_[place / W * panel + place % W]; }

    template <class In, class Finish>
    void multiply(const Dense<In>& m, Index first, Finish finish) {
        const Index count = std::min(depth, m.lines - first);
        const Index steps = (count + 63) / 64;
        const amx::Registers registers;
        const Index groups = (bands_ * band * steps * 64 * (1 + sliced) - 1) / cached_bytes + 1;
        const Index group = (bands_ + groups - 1) / groups * band;
        Block last = {};
        for (Index start = 0; start < length_; start += group) {
            const Index stop = std::min(start + group, length_);
            for (Index place = start; place < round_up(stop, band); place += W) prepare(at(place), count, steps);
            for (Index row = 0; row < stop; row += band) {
                for (Index s = 0; s < 2 * steps; ++s)
                    transpose(at(row) + s / 2 * amx::side * stride + s % 2 * half, stride, &left_[s * amx::tile]);
                const char* next_row = reinterpret_cast<const char*>(at(row + band < stop ? row + band : 0));
                ahead_ = {next_row, band / W, panel * 4, steps * 64 / Lines * W * 4};
                for (Index column = std::max(start, row); column < stop; column += band) {
                    const Block next = {row, column, std::min(band, length_ - row), std::min(band, length_ - column)};
                    sum(next, last, steps, finish);
                    last = next;
                }
            }
        }
        for (Index r = 0; r < last.rows; ++r) add_row(last, r, finish);
    }

  private:
    static constexpr Index band = sliced ? W : 2 * W;
    static constexpr Index panel = (depth / Lines + 1) * W;
    static constexpr Index stride = sliced ? 2 * W : W;  // to the next row
    static constexpr Index half = sliced ? W : panel;    // to the other half
    static constexpr Index cached_bytes = 800'000;  // of the bands that every row meets in turn

    struct Block {
        Index row, column, rows, columns;
    };

    /// Fills a panel's last step with zeros, and turns two vectors of pairs into one of high and one of low bytes.
    static void prepare(Lane* lanes, Index count, Index steps) {
        Lane* const end = lanes + steps * 64 / Lines * W;
        std::fill(lanes + (count + Lines - 1) / Lines * W, end, 0);
        for (; sliced && lanes < end; lanes += 2 * W) {
            const auto a = load<std::uint32_t>(lanes), b = load<std::uint32_t>(lanes + W);
            store(lanes, (a >> 8 & 0x00ff00ff) | (b & 0xff00ff00));
            store(lanes + W, (a & 0x00ff00ff) | (b << 8 & 0xff00ff00));
        }
    }

    /// While AMX sums the next block, the vector units add the last one to the matrix.
    template <class Finish>
    PCAKIT_INLINE void sum(const Block next, const Block last, Index steps, Finish finish) {
        const Lane *left = left_.data(), *right = at(next.column);
        const double* entries = gram_ + next.row * length_ + next.column;
        const Index share = (band + steps - 1) / steps;
        Prefetcher ahead = ahead_;
        amx::clear<0, 1, 2, 3>();
        for (Index s = 0; s < steps; ++s, left += 2 * amx::tile, right += amx::side * stride) {
            amx::read<4>(left);
            amx::read<6, true>(right, stride);
            amx::add_product<0, 4, sliced, 6, sliced>();
            amx::read<7, true>(right + half, stride);
            amx::add_product<1, 4, sliced, 7, false>();
            amx::read<5>(left + amx::tile);
            amx::add_product<2, 5, false, 6, sliced>();
            amx::add_product<3, 5, false, 7, false>();
            ahead.next();
            ahead.next();
            for (Index r = s * share; r < (s + 1) * share; ++r) {
                if (r < last.rows) add_row(last, r, finish);
                for (Index c = 0; r < next.rows && c <= band; c += H) __builtin_prefetch(entries + r * length_ + c, 1, 2);
            }
        }
        ahead_ = ahead;
        Lane* totals = totals_.data();
        amx::write<0>(totals);
        amx::write<1>(totals + amx::tile);
        amx::write<2>(totals + 2 * amx::tile);
        amx::write<3>(totals + 3 * amx::tile);
    }

    template <class Finish>
    PCAKIT_INLINE void add_row(const Block& block, Index r, Finish finish) const {
        double* gram = gram_ + (block.row + r) * length_ + block.column;
        PCAKIT_UNROLL for (Index c = 0; c < band; c += H) {
            if (c >= block.columns) break;
            const auto part = [&](Index t) { return load<double>(&totals_[t * amx::tile + r % W * W + c % W]); };
            const Vector<double> totals = sliced ? (part(0) * 256 + part(1) + part(2)) * 256 + part(3)
                                                 : part(r / W * 2 + c / W);
            const Vector<double> entries = finish(block.row + r, block.column + c, totals);
            if (c + H <= block.columns) store(gram + c, load<double>(gram + c) + entries);
            else for (Index h = 0; c + h < block.columns; ++h) gram[c + h] += entries[h];
        }
    }

    const Index length_, bands_;
    double* const gram_;
    const Buffer<Lane> packed_, left_, totals_;
    Prefetcher ahead_;
};

}  // namespace pcakit
