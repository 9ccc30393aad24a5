// The Gram matrix of the samples' genotypes, by look-ups in tables of 16-bit sums. A look-up adds four variants'
// share to 32 entries, and each strip of 32 variants is summed exactly.
#pragma once

#include "packed.hpp"

namespace pcakit {

/// The copies of an allele that a sample has in four variants, as the digits of a number in base 3. It is stored
/// times 8, since an address can multiply by no more than another 8 to reach a table's row of 64 bytes.
using Quartet = std::uint16_t;
constexpr int quartet_unit = 8, n_quartet_values = 81;
constexpr int strip_quartets = 8, strip_lines = 4 * strip_quartets;
/// With weights up to this, a strip's sums fit in 16 bits.
constexpr int largest_multiple = 65535 / (4 * strip_lines);

/// Turns strips of lines into quartets: strips x places x 8. A line counts the other allele if it is `flipped`.
/// A gap counts as no copies.
inline void packed_quartets(const Packed& m, const std::uint8_t* flipped, Quartet* quartets) {
    Word copies[2][256] = {};  // of a byte's four calls, in 16 bits each
    for (int byte = 0; byte < 256; ++byte)
        for (int call = 0; call < 4; ++call) {
            const int code = byte >> 2 * call & 3;
            copies[0][byte] |= Word(code == 0 ? 2 : code == 2) << 16 * call;
            copies[1][byte] |= Word(code == 3 ? 2 : code == 2) << 16 * call;
        }
    for (Index first = 0; first < m.lines; first += 4) {
        Quartet* to = quartets + first / strip_lines * m.length * strip_quartets + first / 4 % strip_quartets;
        const std::uint8_t* lines[4];
        const Word* counted[4];
        for (int u = 0; u < 4; ++u) {
            lines[u] = m.line(first + u);
            counted[u] = copies[flipped[first + u] != 0];
        }
        for (Index place = 0; place < m.length; place += 4) {
            Word four = 0;
            PCAKIT_UNROLL for (int u = 3; u >= 0; --u) four = 3 * four + counted[u][lines[u][place / 4]];
            four *= quartet_unit;
            const Index count = std::min<Index>(4, m.length - place);
            for (Index call = 0; call < count; ++call) to[(place + call) * strip_quartets] = Quartet(four >> 16 * call);
        }
    }
}

/// Line l has the weight units[l / 32] * multiples[l]. Its gaps are at gap_places[gap_starts[l]] and on, which ascend,
/// and stand for gap_levels[l] copies.
struct WeightedQuartets {
    const Quartet* quartets;
    Index strips, length;
    const std::uint16_t* multiples;
    const double *units, *gap_levels;
    const std::int64_t *gap_starts, *gap_places;
};

/// Adds to a matrix M, a panel of columns at a time, so that M + M' gains the lines' weighted Gram matrix.
class QuartetGram {
    using Halves = Vector<std::uint16_t>;
    static constexpr int W = lanes<std::uint16_t>, F = lanes<float>, H = lanes<double>;
    static constexpr Index tallest = 4096;  // rows of sums that stay in cache

  public:
    static constexpr int width = 32;  // of a panel

    QuartetGram(const WeightedQuartets& m, double* matrix)
        : m_(m), matrix_(matrix), tables_(strip_quartets * n_quartet_values * N), sums_(m.length * width),
          gap_sums_(has_gaps(m) ? m.length * width : 0) {}

    void add_panel(Index column) {
        const Index end = std::min(column + width, m_.length);
        const Index n_runs = (end + tallest - 1) / tallest;
        for (Index run = 0; run < n_runs; ++run)
            for (Index strip = 0; strip < m_.strips; ++strip) {
                fill_tables(strip, column);
                look_up(strip, end * run / n_runs, end * (run + 1) / n_runs);
            }
        for (Index i = column * width; i < end * width; ++i) sums_[i] /= 2;  // the square on the diagonal comes twice
        move_sums(sums_.data(), end, column);
        if (!has_gaps(m_)) return;
        for (Index strip = 0; strip < m_.strips; ++strip) add_gaps(strip, column);
        move_sums(gap_sums_.data(), m_.length, column);
    }

  private:
    static constexpr int N = width / W;  // vectors to a table's row
    using Copies = Halves[4][N];

    static bool has_gaps(const WeightedQuartets& m) { return m.gap_starts[0] < m.gap_starts[m.strips * strip_lines]; }

    /// Adds so many rows of sums to a panel of the matrix, and starts them again from 0.
    template <class T>
    void move_sums(T* sums, Index n_rows, Index column) const {
        const Index count = std::min<Index>(width, m_.length - column);
        for (Index i = 0; i < n_rows; ++i, sums += width) {
            double* entries = matrix_ + i * m_.length + column;
            for (int j = 0; j <= width; j += 8) __builtin_prefetch(entries + 12 * m_.length + j, 1, 2);
            for (Index j = 0; j < count; ++j) entries[j] += sums[j];
            std::fill_n(sums, width, T(0));
        }
    }

    /// Turns a strip's quartets in the panel into `panel_`. The low halves of a vector's 32-bit lanes hold its first
    /// F places and the high halves the others, so that a mask and a shift give them in order.
    void read_panel(Index strip, Index column) {
        const Quartet* first = m_.quartets + (strip * m_.length + column) * strip_quartets;
        for (Index j = 0; j < std::min<Index>(width, m_.length - column); ++j) {
            const Quartet* quartets = first + j * strip_quartets;
            __builtin_prefetch(quartets + m_.length * strip_quartets, 0, 2);
            const Index lane = j / W * W + j % F * 2 + j % W / F;
            PCAKIT_UNROLL for (int t = 0; t < strip_quartets; ++t) panel_[t][lane] = quartets[t];
        }
    }

    /// The panel's copies in the lines of one quartet. Those of places past the end are never stored.
    PCAKIT_INLINE void read_copies(int quartet, Copies& copies) const {
        PCAKIT_UNROLL for (int n = 0; n < N; ++n) {
            Halves rest = load<std::uint16_t>(panel_[quartet] + n * W) / quartet_unit;
            PCAKIT_UNROLL for (int u = 0; u < 4; ++u) {
                const Halves third = rest * 171 >> 9;  // exact below 256
                copies[u][n] = rest - 3 * third;
                rest = third;
            }
        }
    }

    static PCAKIT_INLINE Vector<float> widened(Halves values, int half) {
        const auto pairs = Vector<std::uint32_t>(values);
        return __builtin_convertvector(Vector<Lane>(half ? pairs >> 16 : pairs & 0xffff), Vector<float>);
    }

    /// A row of a table is what a sample with those digits adds to the panel.
    void fill_tables(Index strip, Index column) {
        read_panel(strip, column);
        for (int quartet = 0; quartet < strip_quartets; ++quartet) {
            Copies copies;
            read_copies(quartet, copies);
            Halves* table = &tables_[quartet * n_quartet_values * N];
            const std::uint16_t* multiples = m_.multiples + strip * strip_lines + 4 * quartet;
            for (int n = 0; n < N; ++n) {
                Halves terms[4];
                PCAKIT_UNROLL for (int u = 0; u < 4; ++u) terms[u] = copies[u][n] * multiples[u];
                Halves low[9] = {};  // for the first two digits
                PCAKIT_UNROLL for (int row = 1; row < 9; ++row) low[row] = row % 3 ? low[row - 1] + terms[0] : low[row - 3] + terms[1];
                Halves last_term = {}, rest = {};
                PCAKIT_UNROLL for (int high = 0; high < 9; ++high) {
                    if (high % 3) rest += terms[2];
                    else rest = last_term;
                    if (high % 3 == 2) last_term += terms[3];
                    PCAKIT_UNROLL for (int row = 0; row < 9; ++row) table[(9 * high + row) * N + n] = low[row] + rest;
                }
            }
        }
    }

    void look_up(Index strip, Index from, Index to) {
        const auto* tables = reinterpret_cast<const std::uint16_t*>(tables_.data());
        const Quartet* quartets = m_.quartets + (strip * m_.length + from) * strip_quartets;
        const float unit = float(m_.units[strip]);
        float* sums = &sums_[from * width];
        for (Index i = from; i < to; ++i, quartets += strip_quartets, sums += width) {
            Halves total[N] = {};
            PCAKIT_UNROLL for (int t = 0; t < strip_quartets; ++t) {
                const std::uint16_t* row = tables + t * n_quartet_values * width + Index(quartets[t]) * (width / quartet_unit);
                PCAKIT_UNROLL for (int n = 0; n < N; ++n) total[n] = in_register(total[n] + load<std::uint16_t>(row + n * W));
            }
            PCAKIT_UNROLL for (int part = 0; part < 2 * N; ++part)
                store(sums + part * F, load<float>(sums + part * F) + widened(total[part / 2], part % 2) * unit);
        }
    }

    /// With H the copies and E the gaps' levels, (H + E)'(H + E) is H'H + F + F', where F = E'(H + E / 2).
    /// F is summed in float64, since the errors of so many like terms would line up.
    void add_gaps(Index strip, Index column) {
        if (m_.gap_starts[strip * strip_lines] == m_.gap_starts[(strip + 1) * strip_lines]) return;
        double* const sums = gap_sums_.data();
        read_panel(strip, column);
        for (int quartet = 0; quartet < strip_quartets; ++quartet) {
            const Index first = strip * strip_lines + 4 * quartet;
            Copies copies;
            read_copies(quartet, copies);
            for (Index line = first; line < first + 4; ++line) {
                const std::int64_t* gaps = m_.gap_places + m_.gap_starts[line];
                const std::int64_t* const end = m_.gap_places + m_.gap_starts[line + 1];
                float counted[width];
                for (int part = 0; part < 2 * N; ++part) store(counted + part * F, widened(copies[line - first][part / 2], part % 2));
                double levels[width];
                std::copy_n(counted, width, levels);
                for (const auto* gap = std::lower_bound(gaps, end, column); gap < end && *gap < column + width; ++gap)
                    levels[*gap - column] += m_.gap_levels[line] / 2;

                const double factor = m_.units[strip] * m_.multiples[line] * m_.gap_levels[line];
                Vector<double> terms[width / H];
                PCAKIT_UNROLL for (int part = 0; part < width / H; ++part) terms[part] = load<double>(levels + part * H) * factor;
                for (; gaps < end; ++gaps) {
                    double* row = sums + *gaps * width;
                    PCAKIT_UNROLL for (int part = 0; part < width / H; ++part)
                        store(row + part * H, load<double>(row + part * H) + terms[part]);
                }
            }
        }
    }

    const WeightedQuartets m_;
    double* const matrix_;
    const Buffer<Halves> tables_;
    const Buffer<float> sums_;
    const Buffer<double> gap_sums_;
    Quartet panel_[strip_quartets][width] = {};
};

}  // namespace pcakit
