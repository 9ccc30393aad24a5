// Genotypes at two bits a call, as PLINK stores them. Products look up four calls at a time in tables of sums.
#pragma once

#include "simd.hpp"

namespace pcakit {

using Word = std::uint64_t;
constexpr Word low_bits = 0x5555555555555555;
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a word's calls must lie in the order of its bytes");

/// Line i is row rows[i] of `bytes`. The codes 0, 2 and 3 are two, one and no copies of an allele, and 1 is a gap.
struct Packed {
    const std::uint8_t* bytes;
    const std::int64_t* rows;
    Index lines, length;

    Index words() const { return (length + 31) / 32; }
    const std::uint8_t* line(Index i) const { return bytes + rows[i] * ((length + 3) / 4); }

    /// Calls past the end are 0.
    PCAKIT_INLINE Word word(const std::uint8_t* line, Index w) const {
        Word calls = 0;
        const Index left = length - 32 * w;
        if (left >= 32) {
            std::memcpy(&calls, line + 8 * w, 8);
            return calls;
        }
        if (left <= 0) return 0;
        std::memcpy(&calls, line + 8 * w, (left + 3) / 4);
        return calls & ((Word(1) << 2 * left) - 1);
    }

    PCAKIT_INLINE Vector<Word> words_from(const std::uint8_t* line, Index w) const {
        if (32 * (w + lanes<Word>) <= length) return load<Word>(reinterpret_cast<const Word*>(line + 8 * w));
        Vector<Word> calls;
        for (int lane = 0; lane < lanes<Word>; ++lane) calls[lane] = word(line, w + lane);
        return calls;
    }
};

/// How often each line holds each code. A place whose two bits are clear in `mask` counts as code 0.
inline void packed_counts(const Packed& m, const std::uint8_t* mask, std::int64_t* counts) {
    const auto by_byte = [](Vector<Word> bits) {
        bits = (bits + (bits >> 2)) & 0x3333333333333333;
        return (bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f;
    };
    for (Index i = 0; i < m.lines; ++i, counts += 4) {
        const std::uint8_t* line = m.line(i);
        Vector<Word> totals[3] = {};
        for (Index w = 0; w < m.words();) {
            Vector<Word> sums[3] = {};  // a byte gains at most 4 a step, and holds 255
            for (int step = 0; step < 63 && w < m.words(); ++step, w += lanes<Word>) {
                const Vector<Word> calls = mask ? m.words_from(line, w) & m.words_from(mask, w) : m.words_from(line, w);
                const Vector<Word> low = calls & low_bits, high = calls >> 1 & low_bits;
                sums[0] += by_byte(low & ~high);
                sums[1] += by_byte(high & ~low);
                sums[2] += by_byte(low & high);
            }
            for (int code = 0; code < 3; ++code) {
                const Vector<Word> pairs = (sums[code] & 0x00ff00ff00ff00ff) + (sums[code] >> 8 & 0x00ff00ff00ff00ff);
                totals[code] += pairs * 0x0001000100010001 >> 48;
            }
        }
        counts[0] = m.length;
        for (int code = 0; code < 3; ++code) {
            counts[code + 1] = sum_lanes<Word>(totals[code]);
            counts[0] -= counts[code + 1];
        }
    }
}

/// out[i, j] is the level of line i's call at place first + j * step.
inline void packed_unpack(const Packed& m, const double* levels, Index first, Index step, Index count, float* out) {
    for (Index i = 0; i < m.lines; ++i, levels += 4, out += count) {
        const float level[4] = {float(levels[0]), float(levels[1]), float(levels[2]), float(levels[3])};
        const std::uint8_t *line = m.line(i), *ahead = m.line(std::min(i + 8, m.lines - 1));
        for (Index byte = first / 4; byte <= (first + (count - 1) * step) / 4; byte += 64) __builtin_prefetch(ahead + byte);
        for (std::size_t j = 0, place = first; j < std::size_t(count); ++j, place += step)
            out[j] = level[line[place / 4] >> 2 * (place % 4) & 3];
    }
}

/// The product for up to B vectors. Both halves come down to one loop, which adds to each of many sums the eight
/// table rows that the bytes of a word pick. Levels 0, 2 and 3 of a line must be evenly spaced.
template <class T, int B>
class PackedProduct {
    static constexpr int W = std::min(B, lanes<T>), N = B / W, L = lanes<Word>;
    static constexpr Index table_rows = 256 + 7;  // the spare rows put the tables in different cache sets
    static constexpr Index chunk = 2048;          // lines that share the tables of the forward half
    static constexpr Index tile = 256;            // words of a line that are worked on at a time

    struct Row {
        Vector<T, W> part[N];
        PCAKIT_INLINE Row operator+(Row other) const {
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) other.part[n] += part[n];
            return other;
        }
        PCAKIT_INLINE Row operator*(T factor) const {
            Row scaled;
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) scaled.part[n] = part[n] * factor;
            return scaled;
        }
        T get(Index c) const { return part[c / W][c % W]; }
        void set(Index c, double value) { part[c / W][c % W] = T(value); }
    };

  public:
    PackedProduct(const Packed& m, const double* levels, bool has_gaps, const Product& p, Index first, Index count)
        : m_(m), levels_(levels), has_gaps_(has_gaps), p_(p), first_(first), count_(count), tables_(8 * table_rows) {}

    void run() {
        if (p_.vectors) forward();
        if (p_.out) backward();
    }

  private:
    /// term(u, code) is what the u-th call of a word adds if it has that code.
    template <class Term>
    PCAKIT_INLINE void fill_tables(Term term) {
        if (has_gaps_) fill_tables<16>(term);
        else fill_tables<9>(term);
    }

    template <int n_pairs, class Term>
    PCAKIT_INLINE void fill_tables(Term term) {
        static constexpr int pairs[16] = {0, 2, 3, 8, 10, 11, 12, 14, 15, 1, 4, 5, 6, 7, 9, 13};  // gaps last
        for (int t = 0; t < 8; ++t) {
            Row low[16], high[16];
            Row* table = &tables_[t * table_rows];
            PCAKIT_UNROLL for (int a = 0; a < n_pairs; ++a) {
                low[a] = term(4 * t, pairs[a] & 3) + term(4 * t + 1, pairs[a] >> 2);
                high[a] = term(4 * t + 2, pairs[a] & 3) + term(4 * t + 3, pairs[a] >> 2);
            }
            for (int b = 0; b < n_pairs; ++b)
                PCAKIT_UNROLL for (int a = 0; a < n_pairs; ++a) table[16 * pairs[b] + pairs[a]] = low[a] + high[b];
        }
    }

    void look_up(const Word* words, Index count, Row* __restrict sums) const {
        const Row* tables = tables_.data();
        for (Index i = 0; i < count; ++i) {
            const Word calls = words[i];
            const auto row = [&](int t) { return tables[t * table_rows + (calls >> 8 * t & 255)]; };
            sums[i] = (sums[i] + row(0) + row(1) + row(2) + row(3)) + (row(4) + row(5) + row(6) + row(7));
        }
    }

    /// A line is a + b * copies + c * gap, so the tables need only the copies.
    void forward() {
        const Index n_words = m_.words();
        const Index max_lines = std::min(chunk, m_.lines);
        const Index stride = round_up(max_lines, 8) + 8;
        const Buffer<Row> vectors(32 * n_words), sums(max_lines);
        const Buffer<Word> words(std::min(tile, n_words) * stride);
        double totals[B] = {};
        for (Index c = 0; c < count_; ++c)
            for (Index j = 0; j < m_.length; ++j) {
                vectors[j].set(c, p_.vectors[(first_ + c) * m_.length + j]);
                totals[c] += vectors[j].get(c);
            }
        for (Index from = 0; from < m_.lines; from += chunk) {
            const Index count = std::min(chunk, m_.lines - from);
            for (Index start = 0; start < n_words; start += tile) {
                const Index stop = std::min(start + tile, n_words);
                gather(from, count, start, stop, words.data(), stride);
                for (Index w = start; w < stop; ++w) {
                    const Row* entries = &vectors[32 * w];
                    fill_tables([entries](int u, int code) { return entries[u] * T(code == 0 ? 2 : code == 2); });
                    look_up(&words[(w - start) * stride], count, sums.data());
                }
                for (Index i = 0; i < count; ++i) {
                    const double* level = levels_ + 4 * (from + i);
                    const Row gaps = has_gaps_ ? sum_at_gaps(m_.line(from + i), start, stop, vectors.data()) : Row{};
                    double* scores = p_.scores + (from + i) * p_.width + first_;
                    for (Index c = 0; c < count_; ++c)
                        scores[c] += (level[2] - level[3]) * sums[i].get(c) + (level[1] - level[3]) * gaps.get(c);
                    sums[i] = Row{};
                }
            }
        }
        for (Index i = 0; i < m_.lines; ++i)
            for (Index c = 0; c < count_; ++c) {
                double& score = p_.scores[i * p_.width + first_ + c];
                score = (score + levels_[4 * i + 3] * totals[c]) * p_.scale[i];
            }
    }

    /// Turns a tile over, so that the lines' words for the same places lie together.
    void gather(Index from, Index count, Index start, Index stop, Word* words, Index stride) const {
        for (Index i = 0; i < count; i += 8) {
            const std::uint8_t *lines[8], *ahead[8];
            for (int r = 0; r < 8; ++r) {
                lines[r] = m_.line(from + std::min(i + r, count - 1));
                ahead[r] = m_.line(from + std::min(i + r + 8, count - 1));
            }
            Index w = start;
            for (; w < std::min(stop, m_.length / 32); ++w) {
                __builtin_prefetch(ahead[w % 8] + w / 8 * 64, 0, 2);
                Vector<Word, 8> calls;
                PCAKIT_UNROLL for (int r = 0; r < 8; ++r) {
                    Word word;
                    std::memcpy(&word, lines[r] + 8 * w, 8);
                    calls[r] = word;
                }
                store(words + (w - start) * stride + i, calls);
            }
            for (int r = 0; r < 8 && w < stop; ++r) words[(w - start) * stride + i + r] = m_.word(lines[r], w);
        }
    }

    Row sum_at_gaps(const std::uint8_t* line, Index start, Index stop, const Row* vectors) const {
        Row sum = {};
        for (Index w = start; w < stop; w += 2) {  // two words' gaps interleaved, for fewer branches
            const Word even = m_.word(line, w), odd = m_.word(line, w + 1);
            for (Word gaps = (even & ~even >> 1 & low_bits) | (odd & ~odd >> 1 & low_bits) << 1; gaps; gaps &= gaps - 1) {
                const int bit = __builtin_ctzll(gaps);
                sum = sum + vectors[32 * (w + (bit & 1)) + bit / 2];
            }
        }
        return sum;
    }

    /// Takes 32 lines at a time, and turns their calls over into a word for each place.
    void backward() {
        const Index max_places = 32 * round_up(std::min(tile, m_.words()), L);
        const Buffer<Row> sums(max_places);
        const Buffer<Word> words(max_places);
        for (Index start = 0; start < m_.words(); start += tile) {
            const Index stop = std::min(start + tile, m_.words());
            for (Index from = 0; from < m_.lines; from += 32) {
                Row terms[32][4];
                const std::uint8_t *lines[32], *ahead[32];
                for (Index u = 0; u < 32; ++u) {
                    const Index i = std::min(from + u, m_.lines - 1);
                    Row weight = {};
                    for (Index c = 0; c < count_ && i == from + u; ++c)
                        weight.set(c, p_.scores[i * p_.width + first_ + c] * p_.scale[i]);
                    for (int code = 0; code < 4; ++code) terms[u][code] = weight * T(levels_[4 * i + code]);
                    lines[u] = m_.line(i);
                    ahead[u] = m_.line(std::min(i + 32, m_.lines - 1));
                }
                for (Index w = start; w < stop; w += L) {
                    for (int u = 0; u < 32 && w % 8 == 0; ++u) __builtin_prefetch(ahead[u] + 8 * w, 0, 2);
                    turn(lines, w, &words[32 * (w - start)]);
                }
                fill_tables([&terms](int u, int code) { return terms[u][code]; });
                look_up(words.data(), 32 * round_up(stop - start, L), sums.data());
            }
            for (Index j = 32 * start; j < std::min(32 * stop, m_.length); ++j) {
                const Index w = j / 32 - start;
                const Row& sum = sums[w / L * 32 * L + j % 32 * L + w % L];
                for (Index c = 0; c < count_; ++c) p_.out[(first_ + c) * m_.length + j] += sum.get(c);
            }
            std::fill_n(sums.data(), max_places, Row{});
        }
    }

    /// Transposes a 32 x 32 matrix of calls in each lane, by swapping ever smaller corners.
    PCAKIT_INLINE void turn(const std::uint8_t* const* lines, Index w, Word* words) const {
        const auto read_whole = [=](int u) { return load<Word>(reinterpret_cast<const Word*>(lines[u] + 8 * w)); };
        const auto read_end = [&](int u) { return m_.words_from(lines[u], w); };
        if (32 * (w + L) <= m_.length) turn(read_whole, words);
        else turn(read_end, words);
    }

    /// The first two stages and the last three each stay within a few lines, which fit in the registers.
    template <class Read>
    static PCAKIT_INLINE void turn(Read read, Word* words) {
        for (int first = 0; first < 8; ++first) {
            Vector<Word> x[4];
            PCAKIT_UNROLL for (int u = 0; u < 4; ++u) x[u] = read(first + 8 * u);
            swap_corners<4, 16>(x, 0x00000000ffffffff);
            swap_corners<4, 8>(x, 0x0000ffff0000ffff);
            PCAKIT_UNROLL for (int u = 0; u < 4; ++u) store(words + (first + 8 * u) * L, x[u]);
        }
        for (int first = 0; first < 32; first += 8) {
            Vector<Word> x[8];
            PCAKIT_UNROLL for (int u = 0; u < 8; ++u) x[u] = load<Word>(words + (first + u) * L);
            swap_corners<8, 4>(x, 0x00ff00ff00ff00ff);
            swap_corners<8, 2>(x, 0x0f0f0f0f0f0f0f0f);
            swap_corners<8, 1>(x, 0x3333333333333333);
            PCAKIT_UNROLL for (int u = 0; u < 8; ++u) store(words + (first + u) * L, x[u]);
        }
    }

    /// Swaps corners of `Side` calls a side. Four words are every eighth line, and eight are neighbours.
    template <int Count, int Side>
    static PCAKIT_INLINE void swap_corners(Vector<Word> (&x)[Count], Word mask) {
        constexpr int apart = Count == 4 ? Side / 8 : Side;
        PCAKIT_UNROLL for (int pair = 0; pair < Count / 2; ++pair) {
            const int u = pair / apart * 2 * apart + pair % apart;
            const Vector<Word> differ = (x[u] >> 2 * Side ^ x[u + apart]) & mask;
            x[u] ^= differ << 2 * Side;
            x[u + apart] ^= differ;
        }
    }

    const Packed m_;
    const double* const levels_;
    const bool has_gaps_;
    const Product p_;
    const Index first_, count_;
    const Buffer<Row> tables_;
};

template <class T>
void packed_multiply(const Packed& m, const double* levels, bool has_gaps, const Product& p) {
    each_band<T>(p.width, [&](auto size, Index first, Index count) {
        PackedProduct<T, decltype(size)::value>(m, levels, has_gaps, p, first, count).run();
    });
}

}  // namespace pcakit
