// One half of a dense product with many vectors, where the arithmetic and not the memory is the limit.
#pragma once

#include "dense.hpp"

namespace pcakit {

/// sums[r][n] += left[r * across + i * down] * right[i * stride + n], over `depth` values of i.
template <class T, int R, int N>
PCAKIT_INLINE void outer_products(Vector<T> (&sums)[R][N], const T* left, Index across, Index down, const T* right,
                                  Index stride, Index depth, Prefetcher& ahead) {
    for (Index i = 0; i < depth; ++i, left += down, right += stride) {
        ahead.next();
        Vector<T> x[N];
        PCAKIT_UNROLL for (int n = 0; n < N; ++n) x[n] = load<T>(right + n * lanes<T>);
        PCAKIT_UNROLL for (int r = 0; r < R; ++r)
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) sums[r][n] += x[n] * left[r * across];
    }
}

/// Centres a tile of M into cache once. Its cells are then spread across the lanes, which hold the vectors,
/// so no sum has to be gathered from the lanes. Needs shifts that T holds exactly.
template <class T, class In>
class WideProduct {
    static constexpr int W = lanes<T>, R = 6, most = registers / 8;  // a register tile is R cells by `most` vectors

  public:
    WideProduct(const Dense<In>& m, const Product& p)
        : m_(m), stored_(m.place_stride == 1 ? m : m.turned()), p_(p), width_(round_up(p.width, W)),
          shift_((m.by_line ? m.lines : m.length) + W) {
        std::copy_n(m.shift, m.by_line ? m.lines : m.length, shift_.data());
    }

    /// Unlike `backward`, it also takes lines that run across memory.
    void forward() {
        const bool along = m_.place_stride == 1;
        const Index span = std::min<Index>(m_.length, (along ? 2048 : 1024) / sizeof(T)), height = along ? R : 32 * R;
        const Index stride = (along ? span : height) + W, across = along ? stride : 1, down = along ? 1 : stride;
        const Buffer<T> vectors(span * width_), tile((along ? height : span) * stride);
        // Long lines are taken a few hundred at a time, so that their scores stay in cache from span to span.
        const Index chunk = span < m_.length ? 96 * R : m_.lines;
        for (Index start = 0; start < m_.lines; start += chunk)
            for (Index from = 0; from < m_.length; from += span) {
                const Index depth = std::min(span, m_.length - from), stop = std::min(start + chunk, m_.lines);
                for (Index c = 0; c < p_.width; ++c)
                    for (Index j = 0; j < depth; ++j) vectors[j * width_ + c] = T(p_.vectors[c * m_.length + from + j]);
                for (Index first = start; first < stop; first += height) {
                    const Index count = std::min(height, stop - first);
                    if (along) centre(first, count, from, depth, tile.data(), stride);
                    else centre(from, depth, first, count, tile.data(), stride);
                    if (along) ahead_ = fetching(first + 2 * R, R, from, depth);
                    else if (first + height < stop) ahead_ = fetching(from, depth, first + height, height);
                    else ahead_ = fetching(from + span, span, start, height);
                    for (Index i = first; i < first + count; i += R)
                        multiply(&tile[(i - first) * across], across, down, vectors.data(), depth,
                                 std::min<Index>(R, stop - i), [&](Index r, Index c, Index n, T* sums) {
                                     double* scores = p_.scores + (i + r) * p_.width + c;
                                     const double scale = from + depth == m_.length ? p_.scale[i + r] : 1;
                                     for (Index at = 0; at < n; ++at) scores[at] = (scores[at] + sums[at]) * scale;
                                 });
                }
            }
    }

    void backward() {
        constexpr Index depth = 64, span = 64 * R, stride = span + W;
        const Buffer<T> weights(depth * width_), tile(depth * stride);
        const Buffer<double> out(m_.length * width_);
        for (Index first = 0; first < m_.lines; first += depth) {
            const Index count = std::min(depth, m_.lines - first);
            for (Index i = 0; i < count; ++i)
                for (Index c = 0; c < p_.width; ++c)
                    weights[i * width_ + c] = T(p_.scores[(first + i) * p_.width + c] * p_.scale[first + i]);
            for (Index from = 0; from < m_.length; from += span) {
                const Index places = std::min(span, m_.length - from);
                centre(first, count, from, places, tile.data(), stride);
                ahead_ = from + span < m_.length ? fetching(first, count, from + span, span)
                                                 : fetching(first + depth, depth, 0, span);
                for (Index j = 0; j < places; j += R)
                    multiply(&tile[j], 1, stride, weights.data(), count, std::min<Index>(R, places - j),
                             [&](Index r, Index c, Index n, T* sums) {
                                 double* totals = &out[(from + j + r) * width_ + c];
                                 for (Index at = 0; at < round_up(n, W); ++at) totals[at] += sums[at];
                             });
            }
        }
        for (Index from = 0; from < m_.length; from += 64)
            for (Index c = 0; c < p_.width; ++c)
                for (Index j = from; j < std::min(from + 64, m_.length); ++j)
                    p_.out[c * m_.length + j] += out[j * width_ + c];
    }

  private:
    /// This and `fetching` count lines and places as they lie in memory.
    void centre(Index first, Index count, Index from, Index places, T* __restrict tile, Index stride) const {
        const T* const shift = shift_.data();
        const auto fill = [&](auto shift_at) __attribute__((always_inline)) {
            for (Index i = first; i < first + count; ++i, tile += stride) {
                const In* x = stored_.line(i) + from;
                for (Index j = 0; places < W && j < places; ++j) tile[j] = T(x[j]) - shift_at(i, j)[0];
                for (Index step = 0; places >= W && step < places; step += W) {
                    const Index j = std::min(step, places - W);
                    store(tile + j, load<T>(x + j) - shift_at(i, j));
                }
            }
        };
        if (stored_.by_line) fill([&](Index i, Index) { return Vector<T>{} + shift[i]; });
        else fill([&](Index, Index j) { return load<T>(shift + from + j); });
    }

    Prefetcher fetching(Index first, Index count, Index from, Index places) const {
        if (first >= stored_.lines) return {};
        const Index size = sizeof(In), bytes = std::min(places, stored_.length - from) * size;
        const char* start = reinterpret_cast<const char*>(stored_.line(first) + from);
        return {start, std::min(count, stored_.lines - first), stored_.line_stride * size, bytes + 63};
    }

    /// Calls emit(r, first vector, count of vectors, their sums) for each of `count` cells.
    template <int N = most, class Emit>
    void multiply(const T* left, Index across, Index down, const T* right, Index depth, Index count, Emit emit,
                  Index c = 0) {
        Prefetcher ahead = ahead_;
        for (; c + N * W <= width_; c += N * W) {
            Vector<T> sums[R][N] = {};
            outer_products<T>(sums, left, across, down, right + c, width_, depth, ahead);
            alignas(64) T totals[R][N * W];
            PCAKIT_UNROLL for (int r = 0; r < R; ++r)
                PCAKIT_UNROLL for (int n = 0; n < N; ++n) store(&totals[r][n * W], sums[r][n]);
            for (Index r = 0; r < count; ++r) emit(r, c, std::min<Index>(N * W, p_.width - c), totals[r]);
        }
        ahead_ = ahead;
        if constexpr (N > 1)
            if (c < width_) multiply<N - 1>(left, across, down, right, depth, count, emit, c);
    }

    const Dense<In> m_, stored_;
    const Product p_;
    const Index width_;
    const Buffer<T> shift_;
    Prefetcher ahead_;
};

}  // namespace pcakit
