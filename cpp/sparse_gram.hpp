// The Gram matrix of a block of compressed lines. No place may repeat within a line.
#pragma once

#include <numeric>
#include <vector>

#include "gram_tiles.hpp"
#include "sparse.hpp"

namespace pcakit {

/// Multiplies the entries by dense tiles of the same lines, in registers. The places are ranked from the fullest,
/// and each meets only the tiles up to its own, so most entries meet few tiles.
template <class T, class In, class I>
class SparseGram {
    static constexpr int W = lanes<T>, N = 8;
    static constexpr Index width = N * W;   // places of a tile
    static constexpr Index longest = 65536;  // run of lines that is summed in T before it goes into doubles

    struct Entry {
        std::int32_t line;  // its offset in a tile
        T value;
    };

  public:
    SparseGram(const Sparse<In, I>& m, const GramSums& to)
        : m_(m), to_(to), depth_(tile_depth(m)), place_at_(m.length), rank_(m.length) {}

    void run() {
        const double tile_cost = rank_places();
        double pairs = 0;
        for (Index i = 0; i < m_.lines; ++i) pairs += size(i) * (size(i) + 1.0) / 2;
        // A scattered pair costs about as much as three vectors of a tile.
        if (3 * pairs < tile_cost) by_pairs();
        else by_tiles();
    }

  private:
    /// The lines of a tile. Fewer stay nearer in cache, which pays if a place still has many entries among them.
    static Index tile_depth(const Sparse<In, I>& m) {
        const double entries = double(m.starts[m.lines] - m.starts[0]);
        return vector_bytes <= 32 && entries > 0.05 * m.lines * m.length ? 256 : 512;
    }

    Index size(Index i) const { return m_.starts[i + 1] - m_.starts[i]; }

    /// Ranks and checks the places, and adds the sums and the squares. Returns the cost of the tiles, in vectors.
    double rank_places() {
        std::vector<Index> counts(m_.length);
        std::vector<double> sums(m_.length), squares(m_.length);
        for (Index i = 0; i < m_.lines; ++i) {
            for (Index e = m_.starts[i], end = m_.starts[i + 1]; e < end; ++e) {
                const double y = m_.values[e] * to_.scale[i];
                const Index place = m_.checked_place(e);
                ++counts[place];
                sums[place] += y * to_.coefficients[i];
                squares[place] += y * y;
            }
            // In short runs, since the errors of a repeated value line up.
            const bool ends_run = i % 256 == 255 || i + 1 == m_.lines;
            if (!ends_run) continue;
            for (Index j = 0; j < m_.length; ++j) {
                to_.sums[j] += std::exchange(sums[j], 0);
                to_.squares[j] += std::exchange(squares[j], 0);
            }
        }
        std::iota(place_at_.begin(), place_at_.end(), 0);
        std::stable_sort(place_at_.begin(), place_at_.end(), [&](Index a, Index b) { return counts[a] > counts[b]; });
        double cost = 4.0 * m_.length * m_.length / 2;
        for (Index r = 0; r < m_.length; ++r) {
            const Index count = counts[place_at_[r]];
            rank_[place_at_[r]] = r;
            cost += double(count + 4 * std::min(count, m_.lines / depth_ + 1)) * N * (r / width + 1);
        }
        return cost;
    }

    void by_pairs() const {
        for (Index i = 0; i < m_.lines; ++i)
            for (Index a = m_.starts[i], end = m_.starts[i + 1]; a < end; ++a) {
                const double left = m_.values[a] * to_.scale[i] * to_.scale[i];
                for (Index b = a; b < end; ++b) at(m_.places[a], m_.places[b]) += left * m_.values[b];
            }
    }

    double& at(Index j, Index k) const { return to_.gram[std::min(j, k) * m_.length + std::max(j, k)]; }

    /// Where tile t's sums begin: it has a row for each rank from its own first.
    Index offset(Index t) const { return (t * m_.length - t * (t - 1) / 2 * width) * width; }

    void by_tiles() {
        const Index n_tiles = (m_.length + width - 1) / width;
        const Buffer<T> tile(depth_ * width), totals(offset(n_tiles));
        for (Index first = 0; first < m_.lines; first += depth_) {
            turn(first, std::min(first + depth_, m_.lines));
            for (Index t = 0; t < n_tiles; ++t) {
                const Index from = t * width, to = std::min(from + width, m_.length);
                for (Index r = from; r < to; ++r)
                    for (Index e = ends_[r]; e < ends_[r + 1]; ++e) tile[entries_[e].line + r - from] = entries_[e].value;
                multiply(tile.data(), from, &totals[offset(t)]);
                for (Index r = from; r < to; ++r)
                    for (Index e = ends_[r]; e < ends_[r + 1]; ++e) tile[entries_[e].line + r - from] = 0;
            }
            if (first + depth_ >= m_.lines || (first + depth_) % longest == 0) flush(totals.data(), n_tiles);
        }
    }

    /// Sorts these lines' entries by rank.
    void turn(Index first, Index last) {
        ends_.assign(m_.length + 2, 0);
        entries_.resize(m_.starts[last] - m_.starts[first]);
        for (Index e = m_.starts[first], end = m_.starts[last]; e < end; ++e) ++ends_[rank_[m_.places[e]] + 2];
        std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
        for (Index i = first; i < last; ++i) {
            const double scale = to_.scale[i];
            for (Index e = m_.starts[i], end = m_.starts[i + 1]; e < end; ++e)
                entries_[ends_[rank_[m_.places[e]] + 1]++] = {std::int32_t((i - first) * width), T(m_.values[e] * scale)};
        }
    }

    void multiply(const T* tile, Index from, T* totals) const {
        for (Index r = from; r < m_.length; ++r, totals += width) {
            if (ends_[r] == ends_[r + 1]) continue;
            Vector<T> sums[N] = {};
            for (const Entry *e = &entries_[ends_[r]], *end = e + (ends_[r + 1] - ends_[r]); e < end; ++e)
                PCAKIT_UNROLL for (int n = 0; n < N; ++n) sums[n] += load<T>(tile + e->line + n * W) * e->value;
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) store(totals + n * W, load<T>(totals + n * W) + sums[n]);
        }
    }

    /// Adds the sums to the matrix. Whole rows are first put together, a cache line's worth of ranks at a time.
    void flush(T* totals, Index n_tiles) const {
        constexpr Index height = 64 / sizeof(T);
        const Index stride = n_tiles * width + height;
        const Buffer<T> rows(height * stride);
        const auto sums_at = [&](Index high, Index low) {
            const Index t = low / width;
            return totals + offset(t) + (high - t * width) * width + low % width;
        };
        for (Index first = 0; first < m_.length; first += height) {
            const Index count = std::min(height, m_.length - first);
            for (Index r = 0; r < count; ++r)
                for (Index low = 0; low <= first; low += width) std::copy_n(sums_at(first + r, low), width, &rows[r * stride + low]);
            for (Index high = first + count; high < m_.length; ++high) {
                const T* sums = sums_at(high, first);
                for (Index r = 0; r < count; ++r) rows[r * stride + high] = sums[r];
            }
            for (Index r = 0; r < count; ++r) {
                const Index j = place_at_[first + r];
                for (Index k = j; k < m_.length; ++k) to_.gram[j * m_.length + k] += rows[r * stride + rank_[k]];
            }
        }
        std::fill_n(totals, offset(n_tiles), T(0));
    }

    const Sparse<In, I> m_;
    const GramSums to_;
    const Index depth_;
    std::vector<Index> place_at_, rank_, ends_;
    std::vector<Entry> entries_;
};

}  // namespace pcakit
