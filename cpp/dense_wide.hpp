// The forward half of a dense product with many vectors, where the arithmetic and not the memory is the limit.
#pragma once

#include "dense.hpp"

namespace pcakit {

/// Centres a tile of M into cache once. Its cells are then spread across the lanes, which hold the vectors,
/// so no sum has to be gathered from the lanes. Needs shifts that T holds exactly, and a stride of 1 either way.
template <class T, class In, bool Along>
class WideProduct {
    static constexpr int W = lanes<T>, H = lanes<double>;
    static constexpr int R = std::min(W, registers / 4), C = 3;  // a register tile is R lines by C vectors
    static constexpr Index longest = 256;                        // run that is summed in T
    /// The lines of a tile. Lines that run across memory come in longer pieces if more are taken.
    static constexpr Index height = (Along ? 256 : 768) / sizeof(T);
    static constexpr Index stride = Along ? longest + W : (longest + 1) * W;  // between its lines, or its panels

  public:
    /// Takes the vectors in even slabs, each of which stays in cache while all the lines meet it.
    static void in_slabs(const Dense<In>& m, const Product& p) {
        constexpr Index widest = 1024 / sizeof(T);
        const Index n_slabs = (p.width + widest - 1) / widest;
        const Index step = round_up((p.width + n_slabs - 1) / n_slabs, C * W);
        for (Index first = 0; first < p.width; first += step) {
            const Product slab = {std::min(step, p.width - first), p.vectors + first * m.length, p.scores + first, p.scale, nullptr};
            WideProduct(m, slab, p.width).run();
        }
    }

  private:
    WideProduct(const Dense<In>& m, const Product& p, Index scores_stride)
        : m_(m), stored_(Along ? m : m.turned()), p_(p), scores_stride_(scores_stride), n_vectors_((p.width + W - 1) / W),
          span_(even_span(m.length)),
          shift_((m.by_line ? m.lines : m.length) + W), vectors_(span_ * n_vectors_ * W),
          tile_((Along ? height : height / W) * stride) {
        std::copy_n(m.shift, m.by_line ? m.lines : m.length, shift_.data());
    }

    void run() {
        // The scores of so many lines stay in cache from span to span.
        const Index chunk = span_ < m_.length ? round_up(std::max<Index>(1024, (1 << 17) / p_.width), height) : m_.lines;
        for (Index start = 0; start < m_.lines; start += chunk)
            for (Index from = 0, stop = std::min(start + chunk, m_.lines); from < m_.length; from += span_) {
                const Index depth = std::min(span_, m_.length - from);
                take_vectors(from, depth);
                for (Index first = start; first < stop; first += height) {
                    const Index count = std::min(height, stop - first);
                    centre(first, count, from, depth);
                    if (first + height < stop) fetch(first + height, from);
                    else if (from + span_ < m_.length) fetch(start, from + span_);
                    else fetch(stop, 0);
                    each_panel([&](auto n, Index v) {
                        for (Index i = 0; i < count; i += R)
                            multiply<n()>(i, v, depth, first + i, std::min<Index>(R, count - i), from + depth == m_.length);
                    });
                }
            }
    }

    static Index even_span(Index length) {
        const Index spans = (length + longest - 1) / longest;
        return round_up((length + spans - 1) / spans, W);
    }

    /// Calls visit(its size, its first vector). A lone vector has too few sums in flight, so four go as two pairs.
    template <class Visit>
    void each_panel(Visit visit) const {
        Index v = 0;
        for (; v + C <= n_vectors_ && v + C + 1 != n_vectors_; v += C) visit(std::integral_constant<int, C>{}, v);
        for (; v + 2 <= n_vectors_; v += 2) visit(std::integral_constant<int, 2>{}, v);
        if (v < n_vectors_) visit(std::integral_constant<int, 1>{}, v);
    }

    void take_vectors(Index from, Index depth) {
        each_panel([&](auto n, Index v) {
            T* panel = &vectors_[v * W * span_];
            for (Index c = v * W; c < std::min((v + n()) * W, p_.width); ++c) {
                const double* entries = p_.vectors + c * m_.length + from;
                for (Index j = 0; j < depth; ++j) panel[j * n() * W + c - v * W] = T(entries[j]);
            }
        });
    }

    /// Lines along memory stay as they are. The others go into panels of W lines.
    void centre(Index first, Index count, Index from, Index depth) {
        if (!Along) {
            std::swap(first, from);
            std::swap(count, depth);
        }
        const T* const shift = shift_.data();
        const Index next_line = Along ? stride : W, next_step = Along ? W : stride;
        const auto fill = [&](auto shift_at) __attribute__((always_inline)) {
            for (Index i = 0; i < count; ++i) {
                const In* x = stored_.line(first + i) + from;
                T* to = &tile_[i * next_line];
                Index j = 0;
                for (; j + W <= depth; j += W, to += next_step) store(to, load<T>(x + j) - shift_at(i, j));
                for (; j < depth; ++j) *to++ = T(x[j]) - shift_at(i, j)[0];
            }
        };
        if (stored_.by_line) fill([=](Index i, Index) { return Vector<T>{} + shift[first + i]; });
        else fill([=](Index, Index j) { return load<T>(shift + from + j); });
    }

    /// Arranges for the tile at this line and place to arrive while the present one is multiplied.
    void fetch(Index first, Index from) {
        Index count = std::min(height, m_.lines - first);
        Index depth = std::min(span_, m_.length - from);
        if (count <= 0) {
            ahead_ = {};
            return;
        }
        if (!Along) {
            std::swap(first, from);
            std::swap(count, depth);
        }
        const Index size = sizeof(In);
        const Index steps = height / R * span_ * ((n_vectors_ + C - 1) / C);
        ahead_ = {reinterpret_cast<const char*>(stored_.line(first) + from), count, stored_.line_stride * size, depth * size + 63};
        pace_ = std::clamp<Index>(2 * steps / (count * (ahead_.bytes / 64 + 1)), 4, 16);
    }

    /// Multiplies the tile's lines from i, which are M's from `line`, by N vectors from v.
    template <int N>
    void multiply(Index i, Index v, Index depth, Index line, Index count, bool is_last) {
        const Index width = scores_stride_;
        const T* left = &tile_[Along ? i * stride : i / W * stride + i % W];
        const T* right = &vectors_[v * W * span_];
        double* scores = p_.scores + line * width + v * W;
        const Index columns = std::min<Index>(N * W, p_.width - v * W);
        for (Index r = 0; r < count; ++r)
            for (Index c = 0; c < columns; c += 8) __builtin_prefetch(scores + r * width + c, 1, 3);

        alignas(64) T totals[R][N * W];
        sum_products<N>(left, right, depth, totals);
        for (Index r = 0; r < count; ++r, scores += width) {
            const double scale = is_last ? p_.scale[line + r] : 1;
            PCAKIT_UNROLL for (int c = 0; c < N * W; c += H)
                if (c + H <= columns) store(scores + c, (load<double>(scores + c) + load<double>(&totals[r][c])) * scale);
            for (Index c = columns / H * H; c < columns; ++c) scores[c] = (scores[c] + totals[r][c]) * scale;
        }
    }

    /// A function apart, so that the sums have every register.
    template <int N>
    __attribute__((noinline)) void sum_products(const T* left, const T* right, Index depth, T (&totals)[R][N * W]) {
        Vector<T> sums[R][N] = {};
        Prefetcher ahead = ahead_;
        for (Index j = 0; j < depth;) {
            const Index stop = ahead.runs > 0 ? std::min(j + pace_, depth) : depth;
            ahead.next();
            ahead.next();
            PCAKIT_ROLLED for (; j < stop; ++j, left += Along ? 1 : W, right += N * W) {
                Vector<T> x[N];
                PCAKIT_UNROLL for (int n = 0; n < N; ++n) x[n] = in_register(load<T>(right + n * W));
                PCAKIT_UNROLL for (int r = 0; r < R; ++r)
                    PCAKIT_UNROLL for (int n = 0; n < N; ++n) sums[r][n] += x[n] * left[r * (Along ? stride : 1)];
            }
        }
        ahead_ = ahead;
        PCAKIT_UNROLL for (int r = 0; r < R; ++r)
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) store(&totals[r][n * W], sums[r][n]);
    }

    const Dense<In> m_, stored_;
    const Product p_;
    const Index scores_stride_, n_vectors_, span_;
    const Buffer<T> shift_, vectors_, tile_;
    Prefetcher ahead_;
    Index pace_ = 4;  // steps to two cache lines
};

}  // namespace pcakit
