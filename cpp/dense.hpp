// Thin products and moments of a dense block, centred as it is loaded.
#pragma once

#include "simd.hpp"

namespace pcakit {

/// M = values - shift, with one shift for each line, or one for each place along the lines.
template <class In>
struct Dense {
    const In* values;
    Index lines, length, line_stride, place_stride;
    const double* shift;
    bool by_line;

    const In* line(Index i) const { return values + i * line_stride; }
    Dense turned() const { return {values, length, lines, place_stride, line_stride, shift, !by_line}; }
};

/// What a kernel subtracts as it loads. Where the shifts are all 0, it is a fifth quicker to subtract nothing.
enum class Shift { none, by_place, by_line };

/// One sweep takes a group of lines forward as it comes from memory, and an earlier group backward from cache, so
/// memory is never idle. If the vectors outgrow the cache, several groups share each span of them.
/// Needs place_stride == 1, a length of at least a vector, and shifts that T holds exactly.
template <class T, class In, Shift shift_kind>
class DenseProduct {
    static constexpr bool by_line = shift_kind == Shift::by_line, by_place = shift_kind == Shift::by_place;
    static constexpr int W = lanes<T>;
    static constexpr int R = registers == 32 ? 6 : 3, C = 4;  // lines and vectors to a register tile
    static constexpr Index span = 4096 / vector_bytes;        // steps summed in T before they go into a double
    static constexpr int most_groups = 4;                     // that share a span
    static constexpr Index cached_bytes = 150'000;            // of the vectors

    /// A short last group repeats its last line, with no weight.
    struct Group {
        Index first, count;
        const In* lines[R];
        T shifts[R];
    };

  public:
    DenseProduct(const Dense<In>& m, const Product& p)
        : m_(m), p_(p), steps_((m.length + W - 1) / W), sweeps_((p.width + C - 1) / C),
          n_groups_(sweeps_ * steps_ * C * vector_bytes > cached_bytes ? most_groups : 1), shift_(by_place ? m.length : 0),
          vectors_(p.vectors ? sweeps_ * steps_ * C * W : 0), out_(p.out ? sweeps_ * steps_ * C * W : 0),
          weights_(n_groups_ * sweeps_ * C * R) {
        if (by_place) std::copy_n(m.shift, m.length, shift_.data());
        if (p.vectors) each_entry([&](Index flat, Index tiled) { vectors_[tiled] = T(p.vectors[flat]); });
    }

    void run() {
        const Index height = n_groups_ * R;
        for (Index first = 0; first < m_.lines + height; first += height) {
            Group next[most_groups], last[most_groups];
            for (Index g = 0; g < n_groups_; ++g) {
                next[g] = group(first + g * R);
                last[g] = group(first + g * R - height);
            }
            for (Index from = 0; from < steps_; from += span)
                for (Index s = 0; s < sweeps_; ++s)
                    for (Index g = 0; g < n_groups_; ++g) {
                        const bool forward = p_.vectors && next[g].count, backward = p_.out && last[g].count;
                        if (forward && backward) sweep<true, true>(next[g], last[g], g, s, from);
                        else if (forward) sweep<true, false>(next[g], last[g], g, s, from);
                        else if (backward) sweep<false, true>(last[g], last[g], g, s, from);
                    }
            for (Index g = 0; g < n_groups_; ++g) weigh(next[g], &weights_[g * sweeps_ * C * R]);
            const bool has_long_sums = (first + height) / R % 256 == 0;
            if (p_.out && (first >= m_.lines || has_long_sums))  // into doubles
                each_entry([&](Index flat, Index tiled) { p_.out[flat] += std::exchange(out_[tiled], 0); });
        }
    }

  private:
    /// A step takes W places. The last one reaches back to stay within the line, and its repeats count as 0.
    Index start(Index step) const { return std::min(step * W, m_.length - W); }

    /// The tiled vectors lie in the order in which the sweeps meet them.
    template <class Visit>
    void each_entry(Visit visit) const {
        for (Index c = 0; c < p_.width; ++c) {
            const Index flat = c * m_.length;
            const Index tiled = (c / C * steps_ * C + c % C) * W;
            const Index whole = m_.length / W;
            for (Index step = 0; step < whole; ++step)
                for (int w = 0; w < W; ++w) visit(flat + step * W + w, tiled + step * C * W + w);
            for (Index j = whole * W; j < m_.length; ++j) visit(flat + j, tiled + whole * C * W + j - start(whole));
        }
    }

    Group group(Index first) const {
        Group g{first, first < 0 ? 0 : std::clamp<Index>(m_.lines - first, 0, R), {}, {}};
        for (int r = 0; r < R && g.count; ++r) {
            const Index i = std::min(first + r, m_.lines - 1);
            g.lines[r] = m_.line(i);
            g.shifts[r] = by_line ? T(m_.shift[i]) : 0;
        }
        return g;
    }

    /// Finishes the group's scores, and makes them the weights of its way back.
    void weigh(const Group& g, T* weights) {
        for (int r = 0; r < R; ++r)
            for (Index c = 0, i = g.first + r; c < p_.width; ++c) {
                if (r < g.count && p_.vectors) p_.scores[i * p_.width + c] *= p_.scale[i];
                weights[c * R + r] = r < g.count ? T(p_.scores[i * p_.width + c] * p_.scale[i]) : 0;
            }
    }

    template <bool Forward, bool Backward>
    void sweep(const Group& next, const Group& last, Index g, Index s, Index from) {
        // Each sweep fetches its share of the cells that come after these.
        const Index to = std::min(from + span, steps_);
        Index ahead = R * m_.line_stride;
        if (g + 1 == n_groups_) ahead = to < steps_ ? span * W - g * ahead : ahead - from * W;
        const In* fetched[R];
        for (int r = 0; r < R; ++r) fetched[r] = next.lines[r] + (r % sweeps_ == s ? ahead : 0);

        const T* const shifts = shift_.data();
        const T* const weights = &weights_[(g * sweeps_ + s) * C * R];
        const T* const vectors = vectors_.data();
        T* const out = out_.data();
        const Index final = m_.length - W;
        Vector<T> sums[R][C] = {}, x[R];
        for (Index step = from, tiled = (s * steps_ + from) * C * W; step < to; ++step, tiled += C * W) {
            const Index j = std::min(step * W, final);
            const auto centre = [&](const Group& g) __attribute__((always_inline)) {
                PCAKIT_UNROLL for (int r = 0; r < R; ++r) {
                    x[r] = load<T>(g.lines[r] + j);
                    if constexpr (by_line) x[r] -= g.shifts[r];
                    if constexpr (by_place) x[r] -= load<T>(shifts + j);
                }
            };
            if (sizeof(In) > 1 || step % 4 == 0)
                PCAKIT_UNROLL for (int r = 0; r < R; ++r) __builtin_prefetch(fetched[r] + j, 0, 3);
            if constexpr (Forward) {
                centre(next);
                PCAKIT_UNROLL for (int c = 0; c < C; ++c) {
                    const Vector<T> v = load<T>(vectors + tiled + c * W);
                    PCAKIT_UNROLL for (int r = 0; r < R; ++r) sums[r][c] += x[r] * v;
                }
            }
            if constexpr (Backward) {
                centre(last);
                PCAKIT_UNROLL for (int c = 0; c < C; ++c) {
                    Vector<T> sum = x[0] * weights[c * R];
                    PCAKIT_UNROLL for (int r = 1; r < R; ++r) sum += x[r] * weights[c * R + r];
                    store(out + tiled + c * W, load<T>(out + tiled + c * W) + sum);
                }
            }
        }
        if constexpr (Forward) {
            T totals[R][C];
            PCAKIT_UNROLL for (int r = 0; r < R; ++r)
                PCAKIT_UNROLL for (int c = 0; c < C; ++c) totals[r][c] = sum_lanes<T>(sums[r][c]);
            for (Index r = 0; r < next.count; ++r)
                for (Index c = 0; c < std::min<Index>(C, p_.width - s * C); ++c)
                    p_.scores[(next.first + r) * p_.width + s * C + c] += totals[r][c];
        }
    }

    const Dense<In> m_;
    const Product p_;
    const Index steps_, sweeps_, n_groups_;
    const Buffer<T> shift_, vectors_, out_, weights_;
};

/// Adds the sums of M and of its squares, one of each for every shift. Needs place_stride == 1.
template <class In>
void dense_moments(const Dense<In>& m, double* __restrict sums, double* __restrict squares) {
    constexpr int W = lanes<double>;
    Index i = 0;
    for (; !m.by_line && i + 4 <= m.lines; i += 4) {  // four at a time, for fewer stores and more streams from memory
        const In* x[4] = {m.line(i), m.line(i + 1), m.line(i + 2), m.line(i + 3)};
        for (Index j = 0; j < m.length; ++j) {
            const double shift = m.shift[j];
            const double a = x[0][j] - shift, b = x[1][j] - shift;
            const double c = x[2][j] - shift, d = x[3][j] - shift;
            sums[j] += (a + b) + (c + d);
            squares[j] += (a * a + b * b) + (c * c + d * d);
        }
    }
    for (; i < m.lines; ++i) {
        const In* x = m.line(i);
        if (!m.by_line) {
            for (Index j = 0; j < m.length; ++j) {
                const double y = x[j] - m.shift[j];
                sums[j] += y;
                squares[j] += y * y;
            }
            continue;
        }
        Vector<double> sum = {}, square = {};
        Index j = 0;
        for (; j + W <= m.length; j += W) {
            const Vector<double> y = load<double>(x + j) - m.shift[i];
            sum += y;
            square += y * y;
        }
        for (; j < m.length; ++j) {
            const double y = x[j] - m.shift[i];
            sum[0] += y;
            square[0] += y * y;
        }
        sums[i] += sum_lanes<double>(sum);
        squares[i] += sum_lanes<double>(square);
    }
}

/// The squared length of each line of M, once its places are multiplied by `factor` and less `offset`.
/// Needs a place_stride or a line_stride of 1.
template <class In>
void dense_squared_lengths(const Dense<In>& m, const double* factor, const double* offset, double* __restrict lengths) {
    constexpr int W = lanes<double>;
    std::fill_n(lengths, m.lines, 0.0);
    if (m.place_stride != 1) {
        for (Index j = 0; j < m.length; ++j) {
            const In* x = m.values + j * m.place_stride;
            for (Index i = 0; i < m.lines; ++i) {
                const double y = (x[i] - (m.by_line ? m.shift[i] : m.shift[j])) * factor[j] - offset[j];
                lengths[i] += y * y;
            }
        }
        return;
    }
    for (Index i = 0; i < m.lines; ++i) {
        const In* x = m.line(i);
        Vector<double> squares = {};
        Index j = 0;
        for (; j + W <= m.length; j += W) {
            const Vector<double> shift = m.by_line ? Vector<double>{} + m.shift[i] : load<double>(m.shift + j);
            const Vector<double> y = (load<double>(x + j) - shift) * load<double>(factor + j) - load<double>(offset + j);
            squares += y * y;
        }
        for (; j < m.length; ++j) {
            const double y = (x[j] - m.shift[m.by_line ? i : j]) * factor[j] - offset[j];
            lengths[i] += y * y;
        }
        lengths[i] += sum_lanes<double>(squares);
    }
}

}  // namespace pcakit
