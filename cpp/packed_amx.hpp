// Products of genotypes with AMX. Calls become bytes, and each vector is rounded to 24 bits, as three bytes of a
// common unit. The sums are then exact.
#pragma once

#include "amx.hpp"
#include "packed.hpp"

namespace pcakit {

/// For up to 16 vectors. A line is a + b * copies + c * gap, so there is a product with the copies and one with the gaps.
class AmxPackedProduct {
    static constexpr Index W = amx::side, H = lanes<double>, digits = 3 * amx::tile;
    static constexpr Index span = 8;  // steps of 64 terms, whose digits stay in the nearest cache
    /// Places that share a vector of calls, and the lines or places whose sums are held at a time.
    static constexpr Index run_places = 256, chunk = 2048;
    static constexpr Index piece = span * amx::tile + W;  // a vector's quads of lines; the spare row spreads cache sets
    using Bits = Vector<std::uint32_t>;
    using Wide = Vector<double, W>;

  public:
    /// A term is at most 2 x 255, and a sum has 31 bits.
    static bool suits(const Packed& m) { return m.lines && std::max(m.lines, m.length) < 1 << 22; }

    AmxPackedProduct(const Packed& m, const double* levels, bool has_gaps, const Product& p, Index first, Index count)
        : m_(m), levels_(levels), planes_(1 + has_gaps), p_(p), first_(first), count_(count), bytes_((m.length + 3) / 4),
          calls_(4 * amx::tile), totals_(planes_ * chunk / W * digits) {}

    void run() {
        const amx::Registers registers;
        if (p_.vectors) forward();
        if (p_.out) backward();
    }

  private:
    /// The whole multiples of a unit, for a vector in each lane.
    struct Rounding {
        Wide unit, factor;

        /// A size that is not finite makes the unit so too, and with it the product.
        explicit Rounding(Wide peak) : unit(peak / 8388600), factor(peak > 1e-290 ? 1 / unit : 0) {}
        PCAKIT_INLINE Vector<Lane> operator()(Wide x) const { return nearest(x * factor); }
    };

    /// Walks over the same places of some lines, asking for one cache line at each call.
    struct Ahead {
        Index line = 0, stop = 0;
        Index first = 0, last = 0, byte = first;  // within a line

        PCAKIT_INLINE void next(const Packed& m) {
            if (line >= stop) return;
            __builtin_prefetch(m.line(line) + std::min(byte, last), 0, 2);
            if (byte < last) {
                byte += 64;
            } else {
                byte = first;
                ++line;
            }
        }
    };

    void fetch(Index line, Index lines, Index place, Index places) {
        ahead_ = {line, std::min(line + lines, m_.lines), place / 4, std::min((place + places) / 4, bytes_) - 1};
    }

    static PCAKIT_INLINE Vector<Lane> nearest(Wide x) {
        const auto last_bits = Vector<std::uint64_t, W>(x + 0x1.8p52);
        return Vector<Lane>(__builtin_convertvector(last_bits, Bits));
    }

    /// Sizes are in the order of their bits, and NaN is the largest.
    static PCAKIT_INLINE Wide larger(Wide peak, Wide x) {
        Vector<std::int64_t> largest[2], size[2];
        store(largest, peak);
        store(size, x);
        for (int h = 0; h < 2; ++h) {
            size[h] &= INT64_MAX;
            largest[h] = size[h] > largest[h] ? size[h] : largest[h];
        }
        return load<double, W>(reinterpret_cast<const double*>(largest));
    }

    static PCAKIT_INLINE Wide load_first(const double* from, Index count) {
        const unsigned mask = (1u << std::clamp<Index>(count, 0, W)) - 1;
        const __m512d halves[2] = {_mm512_maskz_loadu_pd(mask, from), _mm512_maskz_loadu_pd(mask >> H, from + H)};
        return load<double, W>(reinterpret_cast<const double*>(halves));
    }

    /// Gathers each byte of four rows of whole numbers into one row of its own tile.
    static PCAKIT_INLINE void split(const Lane* whole, Index stride, Lane* to) {
        PCAKIT_UNROLL for (int digit = 0; digit < 3; ++digit) {
            Bits lanes = {};
            PCAKIT_UNROLL for (int t = 0; t < 4; ++t)
                lanes |= (load<std::uint32_t>(whole + t * stride) >> 8 * digit & 255) << 8 * t;
            store(to + digit * amx::tile, lanes);
        }
    }

    static PCAKIT_INLINE Wide joined(const Lane* totals) {
        const auto digit = [&](int d) { return load<double, W>(totals + d * amx::tile); };
        return (digit(2) * 256 + digit(1)) * 256 + digit(0);
    }

    /// The run of a line's calls that has this place. Past the end they are 0.
    PCAKIT_INLINE __m512i run_at(const std::uint8_t* line, Index place) const {
        const Index rest = bytes_ - place / 4;
        return _mm512_maskz_loadu_epi8(rest >= 64 ? ~0ull : (1ull << rest) - 1, line + place / 4);
    }

    /// totals += the products of `steps` tiles of calls with their digits. The calls are the last two bits of each
    /// byte of row(step, r), and are made two steps early, since AMX reads only what has reached the cache.
    template <bool CallsLeft, class Row>
    PCAKIT_INLINE void multiply(Index plane, Index steps, Row row, const Lane* from, Lane* totals, bool is_first) {
        const __m512i by_code = _mm512_set1_epi32(plane ? 0x00000100 : 0x00010002), two_bits = _mm512_set1_epi8(3);
        Lane* const calls = calls_.data();
        const auto decode = [&](Index step) __attribute__((always_inline)) {
            PCAKIT_UNROLL for (int r = 0; r < W; ++r)
                store(calls + step % 4 * amx::tile + r * W, _mm512_shuffle_epi8(by_code, row(step, r) & two_bits));
        };
        for (Index step = 0; step < std::min<Index>(2, steps); ++step) decode(step);
        if (is_first) {
            amx::clear<0, 1, 2>();
        } else {
            amx::read<0, true>(totals);
            amx::read<1, true>(totals + amx::tile);
            amx::read<2, true>(totals + 2 * amx::tile);
        }
        Ahead ahead = ahead_;
        for (Index step = 0; step < steps; ++step, from += digits) {
            // A register cannot be loaded until its last product is done, so the calls take two in turn.
            const Lane* decoded = calls + step % 4 * amx::tile;
            if (step % 2) add_step<CallsLeft, 7>(decoded, from);
            else add_step<CallsLeft, 3>(decoded, from);
            if (step + 2 < steps) decode(step + 2);
            for (int n = 0; n < 5 + CallsLeft; ++n) ahead.next(m_);
        }
        ahead_ = ahead;
        amx::write<0>(totals);
        amx::write<1>(totals + amx::tile);
        amx::write<2>(totals + 2 * amx::tile);
    }

    template <bool CallsLeft, int Calls, int D = 0>
    static PCAKIT_INLINE void add_step(const Lane* calls, const Lane* from) {
        if constexpr (D == 0) amx::read<Calls>(calls);
        amx::read<4 + D>(from + D * amx::tile);
        if constexpr (CallsLeft) amx::add_product<D, Calls, false, 4 + D, D == 2>();
        else amx::add_product<D, 4 + D, D == 2, Calls, false>();
        if constexpr (D < 2) add_step<CallsLeft, Calls, D + 1>(calls, from);
    }

    Lane* totals_at(Index plane, Index group) const { return &totals_[(group * planes_ + plane) * digits]; }
    double slope(Index plane, Index i) const { return levels_[4 * i + 2 - plane] - levels_[4 * i + 3]; }

    /// Step 4b + u takes the u-th call of each byte of run b.
    void forward() {
        const Index padded = round_up(m_.length, run_places);
        const Index steps = padded / 64;
        const double* vectors = p_.vectors + first_ * m_.length;
        Wide peak = {}, sums = {};
        for (Index c = 0; c < count_; ++c) {
            Wide largest = {};
            for (Index j = 0; j < m_.length; j += W)
                largest = larger(largest, load_first(vectors + c * m_.length + j, m_.length - j));
            for (int w = 0; w < W; ++w) largest = larger(largest, Wide{} + largest[w]);
            peak[c] = largest[0];
        }
        const Rounding rounding(peak);
        const Buffer<Lane> split_vectors(steps * digits);
        for (Index j = 0; j < m_.length; j += W) {
            alignas(64) Lane whole[amx::tile] = {}, by_place[amx::tile];
            for (Index c = 0; c < count_; ++c)
                store(whole + c * W, nearest(load_first(vectors + c * m_.length + j, m_.length - j) * rounding.factor[c]));
            transpose(whole, W, by_place);
            Vector<Lane> sum = {};
            for (int w = 0; w < W; ++w) sum += load<Lane>(by_place + w * W);
            sums += __builtin_convertvector(sum, Wide);
            for (int u = 0; u < 4; ++u)
                split(by_place + u * W, 4 * W, &split_vectors[(j / run_places * 4 + u) * digits + j % run_places]);
        }

        for (Index from = 0; from < m_.lines; from += chunk) {
            const Index count = std::min(chunk, m_.lines - from);
            for (Index start = 0; start < steps; start += span)
                for (Index i = 0; i < count; i += W) {
                    const Index place = 64 * start;
                    if (start + span < steps) fetch(from + i, W, place + 64 * span, 64 * span);
                    else fetch(from + chunk + i, W, 0, 64 * span);
                    __m512i runs[span / 4][W];
                    for (int r = 0; r < W; ++r) {
                        const std::uint8_t* line = m_.line(from + std::min(i + r, count - 1));
                        for (Index b = 0; b < span / 4 && start + 4 * b < steps; ++b)
                            runs[b][r] = run_at(line, place + b * run_places);
                    }
                    const auto row = [&](Index step, int r) {
                        return __m512i(Bits(runs[step / 4][r]) >> 2 * unsigned(step % 4));
                    };
                    for (Index plane = 0; plane < planes_; ++plane)
                        multiply<true>(plane, std::min(span, steps - start), row, &split_vectors[start * digits],
                                       totals_at(plane, i / W), start == 0);
                }
            for (Index i = from; i < from + count; ++i) {
                Wide sum = levels_[4 * i + 3] * sums;
                for (Index plane = 0; plane < planes_; ++plane)
                    sum += slope(plane, i) * joined(totals_at(plane, (i - from) / W) + i % W * W);
                double* scores = p_.scores + i * p_.width + first_;
                sum = (load_first(scores, count_) + sum * rounding.unit) * p_.scale[i];
                if (count_ == W) store(scores, sum);
                else std::memcpy(scores, &sum, count_ * sizeof(double));
            }
        }
    }

    Wide weights(Index i) const { return load_first(p_.scores + i * p_.width + first_, count_) * p_.scale[i]; }

    /// Rounds the weights of a plane, and adds to `constant` what is the same for every place.
    Wide split_weights(Index plane, Lane* to, Wide& constant) const {
        Wide peak = {};
        for (Index i = 0; i < m_.lines; ++i) peak = larger(peak, weights(i) * slope(plane, i));
        const Rounding rounding(peak);
        for (Index from = 0; from < m_.lines; from += 64, to += digits) {
            alignas(64) Lane whole[64 * W] = {}, by_line[digits];
            for (Index i = from; i < std::min(from + 64, m_.lines); ++i) {
                const double b = slope(plane, i), a = levels_[4 * i + 3];
                const Wide weight = weights(i);
                const Vector<Lane> rounded = rounding(weight * b);
                store(whole + (i - from) * W, rounded);
                if (plane) continue;
                // What rounding takes off is put back at the copies whose level is 0, so it meets only centred calls.
                const double centre = b ? std::clamp(-a / b, 0.0, 2.0) : 0;
                constant += weight * (a + b * centre) - __builtin_convertvector(rounded, Wide) * rounding.unit * centre;
            }
            for (int k = 0; k < W; ++k) split(whole + 4 * k * W, W, by_line + k * W);
            for (int d = 0; d < 3; ++d) transpose(by_line + d * amx::tile, W, to + d * amx::tile);
        }
        return rounding.unit;
    }

    /// Puts the same byte of four lines in a lane. Lane 4a + b of vector v of a run then has its byte 16a + 4v + b.
    void interleave(Index from, Index steps, Index start, Index stop, Lane* to) const {
        for (Index quad = 0; quad < steps * W; ++quad) {
            const std::uint8_t* lines[4];
            for (int t = 0; t < 4; ++t) lines[t] = m_.line(std::min(from + 4 * quad + t, m_.lines - 1));
            for (Index j = start; j < stop; j += run_places) {
                __m512i x[4];
                PCAKIT_UNROLL for (int t = 0; t < 4; ++t) x[t] = run_at(lines[t], j);
                const __m512i a = _mm512_unpacklo_epi8(x[0], x[1]), b = _mm512_unpacklo_epi8(x[2], x[3]);
                const __m512i c = _mm512_unpackhi_epi8(x[0], x[1]), d = _mm512_unpackhi_epi8(x[2], x[3]);
                Lane* quads = to + (j - start) / 64 * piece + quad * W;
                store(quads, _mm512_unpacklo_epi16(a, b));
                store(quads + piece, _mm512_unpackhi_epi16(a, b));
                store(quads + 2 * piece, _mm512_unpacklo_epi16(c, d));
                store(quads + 3 * piece, _mm512_unpackhi_epi16(c, d));
            }
        }
    }

    /// Group 4v + u of a run has the u-th call of each byte of its vector v.
    void backward() {
        const Index steps = (m_.lines + 63) / 64;
        const Buffer<Lane> split_lines(planes_ * steps * digits), quads(chunk / 64 * piece);
        Wide units[2], constant = {};
        for (Index plane = 0; plane < planes_; ++plane)
            units[plane] = split_weights(plane, &split_lines[plane * steps * digits], constant);

        for (Index start = 0; start < m_.length; start += chunk) {
            const Index stop = std::min(start + chunk, m_.length);
            const Index groups = round_up(stop - start, run_places) / W;
            for (Index step = 0; step < steps; step += span) {
                const Index count = std::min(span, steps - step);
                interleave(64 * step, count, start, stop, quads.data());
                if (step + span < steps) fetch(64 * (step + span), 64 * span, start, chunk);
                else fetch(0, stop < m_.length ? 64 * span : 0, stop, chunk);
                for (Index plane = 0; plane < planes_; ++plane)
                    for (Index g = 0; g < groups; ++g) {
                        const Lane* calls = &quads[g / 4 * piece];
                        const unsigned u = unsigned(g % 4);
                        const auto row = [calls, u](Index s, int r) {
                            return __m512i(load<std::uint32_t>(calls + s * amx::tile + r * W) >> 2 * u);
                        };
                        multiply<false>(plane, count, row, &split_lines[(plane * steps + step) * digits],
                                        totals_at(plane, g), step == 0);
                    }
            }
            for (Index c = 0; c < count_; ++c)
                for (Index g = 0; g < groups; ++g) {
                    Wide sum = Wide{} + constant[c];
                    for (Index plane = 0; plane < planes_; ++plane)
                        sum += units[plane][c] * joined(totals_at(plane, g) + c * W);
                    const Index first = start + g / W * run_places + g % W / 4 * W + g % 4;
                    for (int w = 0; w < W; ++w) {
                        const Index j = first + w / 4 * 64 + w % 4 * 4;
                        if (j < stop) p_.out[(first_ + c) * m_.length + j] += sum[w];
                    }
                }
        }
    }

    const Packed m_;
    const double* const levels_;
    const Index planes_;
    const Product p_;
    const Index first_, count_, bytes_;
    const Buffer<Lane> calls_, totals_;
    Ahead ahead_;
};

/// `packed_multiply` to the precision of float32.
inline void amx_packed_multiply(const Packed& m, const double* levels, bool has_gaps, const Product& p) {
    if (!AmxPackedProduct::suits(m)) return packed_multiply<float>(m, levels, has_gaps, p);
    for (Index first = 0; first < p.width; first += amx::side)
        AmxPackedProduct(m, levels, has_gaps, p, first, std::min(amx::side, p.width - first)).run();
}

}  // namespace pcakit
