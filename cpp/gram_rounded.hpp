// Gram sums of real numbers in 16-bit lanes. Each place of a strip is rounded to a unit of its own, up or down at
// random, so the errors are independent with mean 0 whatever the data: repeated rows and few levels included.
#pragma once

#include "gram_strips.hpp"

namespace pcakit {

template <class In>
class RoundedArithmetic {
  public:
    using Tiles = GramTiles<Lane, 2>;

    /// `coarsest` keeps the largest unit of each place.
    RoundedArithmetic(const Dense<In>& m, const GramSums& to, double* coarsest, std::uint64_t seed)
        : m_(m), to_(to), coarsest_(coarsest), staged_(Tiles::depth * W), units_(Tiles::padded(m.length)),
          no_shift_(Tiles::depth) {
        for (int lane = 0; lane < W; ++lane) random_[lane] = std::uint32_t(scrambled(seed * W + lane) >> 32) | 1;
    }

    bool pack(Strip strip, Tiles& tiles) {
        for (Index j = 0; j < m_.length; j += W) {
            stage(strip.first, strip.count, j);
            const Vector<float> factor = choose_units(strip.count, j);
            round(strip.count, factor, tiles.at(j));
        }
        return true;
    }

    auto finisher(Strip) const {
        return [units = units_.data()](Index i, Index j, Vector<double> totals) {
            return totals * units[i] * load<double>(units + j);
        };
    }

    /// Every strip fits, so `stage` has added its sums already.
    void add_sums(Strip) {}

  private:
    using Bits = Vector<std::uint32_t>;
    static constexpr int W = Tiles::W, H = lanes<double>;
    static constexpr double largest = 32760;  // value, in units

    /// Centres a panel into `staged_`, and adds up its sums and squares from the values as they are.
    void stage(Index first, Index count, Index j) {
        const In* x = m_.line(first) + j * m_.place_stride;
        const Index stride = m_.place_stride, rest = m_.length - j;
        if (rest >= W && stride == 1) {
            const auto read = [](const In* x, int part) {
                __builtin_prefetch(x + 2 * W, 0, 2);
                return load<double>(x + part * H);
            };
            return centre(first, count, j, x, m_.line_stride, read);
        }
#if defined(__AVX512F__)
        if constexpr (std::is_same_v<In, float>) {
            if (rest >= W && m_.line_stride == 1) {
                Index i = 0;
                for (; i + W <= count; i += W) transpose(x + i, stride, &staged_[i * W]);
                for (; i < count; ++i)
                    for (int w = 0; w < W; ++w) staged_[i * W + w] = x[w * stride + i];
                const In* next = x + (rest >= 2 * W ? W * stride : 0);
                Prefetcher ahead = {reinterpret_cast<const char*>(next), W, stride * 4, count * 4};
                const auto read = [&ahead](const In* x, int part) {
                    if (part) ahead.next();
                    return load<double>(x + part * H);
                };
                return centre(first, count, j, staged_.data(), W, read);
            }
        }
#endif
        // Places past the end repeat the last one, and their products are never stored.
        Index offsets[W];
        for (int w = 0; w < W; ++w) offsets[w] = std::min<Index>(w, rest - 1) * stride;
        const auto read = [&offsets](const In* x, int part) { return load_at(x, offsets + part * H); };
        centre(first, count, j, x, m_.line_stride, read);
    }

    /// read(line, part) gives the first or the second H places of the panel.
    template <class Read>
    PCAKIT_INLINE void centre(Index first, Index count, Index j, const In* x, Index stride, Read read) {
        const double* line_shift = m_.by_line ? m_.shift + first : no_shift_.data();
        const double *scale = to_.scale + first, *coefficients = to_.coefficients + first;
        const Index places = std::min<Index>(W, m_.length - j);
        Vector<double> shift[2] = {}, sum[2] = {}, square[2] = {};
        if (!m_.by_line)
            for (int w = 0; w < W; ++w) shift[w / H][w % H] = m_.shift[j + std::min<Index>(w, places - 1)];
        float* staged = staged_.data();
        for (Index i = 0; i < count; ++i, x += stride)
            PCAKIT_UNROLL for (int part = 0; part < 2; ++part) {
                const Vector<double> y = (read(x, part) - shift[part] - line_shift[i]) * scale[i];
                sum[part] += y * coefficients[i];
                square[part] += y * y;
                store(staged + i * W + part * H, __builtin_convertvector(y, Vector<float, H>));
            }
        if (count % 2) store(staged + count * W, Vector<float>{});
        std::memcpy(squares_, square, sizeof square);
        for (Index w = 0; w < places; ++w) {
            to_.sums[j + w] += sum[w / H][w % H];
            to_.squares[j + w] += squares_[w];
        }
    }

    /// Sets the unit of each staged place. Returns the factors that give its values in units, with 16 bits of fraction.
    Vector<float> choose_units(Index count, Index j) {
        const float* staged = staged_.data();
        Vector<Lane> bits = {};
        for (Index i = 0; i < count; ++i) {  // sizes are in the order of their bits, and integers compare sooner
            const Vector<Lane> size = Vector<Lane>(load<float>(staged + i * W)) & 0x7fffffff;
            bits = size > bits ? size : bits;
        }
        const auto peak = Vector<float>(bits);
        Vector<float> factor = {};
        for (int w = 0; w < W; ++w) {
            const double unit = std::max(std::sqrt(squares_[w]) / Tiles::longest, peak[w] / largest);
            // Beyond float32's range the products stay 0, and the caller finds that the diagonal is wrong.
            factor[w] = unit > 1e-30 && unit < 1e30 ? float(65536 / unit) : 0;
            units_[j + w] = factor[w] ? 65536.0 / factor[w] : 0;
            if (j + w < m_.length) coarsest_[j + w] = std::max(coarsest_[j + w], units_[j + w]);
        }
        return factor;
    }

    /// Packs the staged panel. Adding 16 random bits to 16 bits of fraction carries with the fraction's own chance.
    void round(Index count, Vector<float> factor, Lane* packed) {
        const float* staged = staged_.data();
        const auto fixed = [&](Index i) {
            return Bits(__builtin_convertvector(load<float>(staged + i * W) * factor, Vector<Lane>));
        };
        Bits random = random_;
        for (Index i = 0; i < count; i += 2) {
            random ^= random << 13;  // Marsaglia's xorshift
            random ^= random >> 17;
            random ^= random << 5;
            const Bits low = fixed(i) + (random & 0xffff);
            const Bits high = fixed(i + 1) + (random >> 16);
            store(packed + i / 2 * W, low >> 16 | (high & 0xffff0000));
        }
        random_ = random;
    }

    const Dense<In> m_;
    const GramSums to_;
    double* const coarsest_;
    const Buffer<float> staged_;
    const Buffer<double> units_, no_shift_;
    double squares_[W];
    Bits random_;
};

}  // namespace pcakit
