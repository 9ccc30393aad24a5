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
};

/// Takes the lines a group at a time, so that the backward half finds them in cache.
/// Needs place_stride == 1, and shifts that T holds exactly.
template <class T, class In, bool ByLine>
class DenseProduct {
    static constexpr int W = lanes<T>;
    static constexpr int C = 4;                       // vectors to a register tile
    static constexpr int R = registers == 32 ? 4 : 2;  // its other side: lines forward, registers backward
    static constexpr Index group = 8;
    static constexpr Index span = 8192 / sizeof(T);  // the longest run summed in T before it goes into a double

  public:
    DenseProduct(const Dense<In>& m, const Product& p)
        : m_(m), p_(p), width_(round_up(p.width, C)), stride_(round_up(m.length, 32) + 16),
          shift_(ByLine ? m.lines : m.length), vectors_(p.vectors ? width_ * stride_ : 0),
          out_(p.out ? width_ * stride_ : 0), weights_(group * width_),
          sweeps_(std::max<Index>(1, width_ / C * (bool(p.vectors) + bool(p.out)))) {
        for (Index i = 0; i < group; ++i) fetched_by_[i] = i % sweeps_ * C - (p.vectors ? width_ : 0);
        std::copy_n(m.shift, ByLine ? m.lines : m.length, shift_.data());
        for (Index c = 0; p.vectors && c < p.width; ++c)
            std::copy_n(p.vectors + c * m.length, m.length, &vectors_[c * stride_]);
    }

    void run() {
        for (Index first = 0; first < m_.lines; first += group) {
            const Index last = std::min(first + group, m_.lines);
            if (p_.vectors) forward(first, last);
            if (p_.out) backward(first, last);
            if (!p_.out || (last < m_.lines && last % 2048)) continue;
            for (Index c = 0; c < p_.width; ++c)  // into doubles, before the sums in T grow long
                for (Index j = 0; j < m_.length; ++j) p_.out[c * m_.length + j] += std::exchange(out_[c * stride_ + j], 0);
        }
    }

  private:
    PCAKIT_INLINE Vector<T> centred(Index i, Index j) const {
        if constexpr (ByLine) return load<T>(m_.line(i) + j) - shift_[i];
        else return load<T>(m_.line(i) + j) - load<T>(&shift_[j]);
    }
    PCAKIT_INLINE T centred_one(Index i, Index j) const { return T(m_.line(i)[j]) - shift_[ByLine ? i : j]; }

    /// Each sweep over a group fetches its share of the next one, so that memory is never idle.
    PCAKIT_INLINE const In* to_fetch(Index i, Index sweep) const {
        return m_.line(i % group % sweeps_ == sweep ? std::min(i + group, m_.lines - 1) : i);
    }

    void forward(Index first, Index last) {
        for (Index from = 0; from < m_.length; from += span)
            for (Index c = 0; c < width_; c += C)
                for (Index i = first; i < last; i += R)
                    forward_tile(i, last, c, from, std::min(from + span, m_.length));
        for (Index i = first; i < last; ++i)
            for (Index c = 0; c < p_.width; ++c) p_.scores[i * p_.width + c] *= p_.scale[i];
    }

    void forward_tile(Index first, Index last, Index c0, Index from, Index to) {
        Index lines[R];
        for (int r = 0; r < R; ++r) lines[r] = std::min(first + r, last - 1);
        const T* vectors = &vectors_[c0 * stride_];
        const In* ahead[R];
        for (int r = 0; r < R; ++r) ahead[r] = to_fetch(lines[r], c0 / C);
        Vector<T> sums[R][C] = {};
        Index j = from;
        for (; j + W <= to; j += W) {
            Vector<T> x[R];
            PCAKIT_UNROLL for (int r = 0; r < R; ++r) x[r] = centred(lines[r], j);
            PCAKIT_UNROLL for (int r = 0; r < R; ++r) __builtin_prefetch(ahead[r] + j, 0, 2);
            PCAKIT_UNROLL for (int c = 0; c < C; ++c) {
                const Vector<T> v = load<T>(vectors + c * stride_ + j);
                PCAKIT_UNROLL for (int r = 0; r < R; ++r) sums[r][c] += x[r] * v;
            }
        }
        T totals[R][C];
        PCAKIT_UNROLL for (int r = 0; r < R; ++r)
            PCAKIT_UNROLL for (int c = 0; c < C; ++c) totals[r][c] = sum_lanes<T>(sums[r][c]);
        for (; j < to; ++j)
            PCAKIT_UNROLL for (int r = 0; r < R; ++r)
                PCAKIT_UNROLL for (int c = 0; c < C; ++c)
                    totals[r][c] += centred_one(lines[r], j) * vectors[c * stride_ + j];
        for (int r = 0; r < R && first + r < last; ++r)
            for (int c = 0; c < C && c0 + c < p_.width; ++c)
                p_.scores[(first + r) * p_.width + c0 + c] += totals[r][c];
    }

    void backward(Index first, Index last) {
        for (Index i = first; i < last; ++i)
            for (Index c = 0; c < p_.width; ++c)
                weights_[(i - first) * width_ + c] = T(p_.scores[i * p_.width + c] * p_.scale[i]);
        Index j = 0;
        for (; j + R * W <= m_.length; j += R * W)
            for (Index c = 0; c < width_; c += C) backward_tile<R>(first, last, c, j);
        for (; j + W <= m_.length; j += W)
            for (Index c = 0; c < width_; c += C) backward_tile<1>(first, last, c, j);
        for (; j < m_.length; ++j)
            for (Index c = 0; c < p_.width; ++c) {
                T sum = 0;
                for (Index i = first; i < last; ++i) sum += centred_one(i, j) * weights_[(i - first) * width_ + c];
                out_[c * stride_ + j] += sum;
            }
    }

    template <int N>
    PCAKIT_INLINE void backward_tile(Index first, Index last, Index c0, Index j) {
        Vector<T> sums[C][N] = {};
        for (Index i = first; i < last; ++i) {
            Vector<T> x[N];
            PCAKIT_UNROLL for (int n = 0; n < N; ++n) x[n] = centred(i, j + n * W);
            if (fetched_by_[i - first] == c0)
                PCAKIT_UNROLL for (int at = 0; at < N * W; at += 64 / sizeof(In))
                    __builtin_prefetch(m_.line(std::min(i + group, m_.lines - 1)) + j + at, 0, 2);
            PCAKIT_UNROLL for (int c = 0; c < C; ++c) {
                const T weight = weights_[(i - first) * width_ + c0 + c];
                PCAKIT_UNROLL for (int n = 0; n < N; ++n) sums[c][n] += x[n] * weight;
            }
        }
        T* out = &out_[c0 * stride_ + j];
        const Index stride = stride_;
        PCAKIT_UNROLL for (int c = 0; c < C; ++c)
            PCAKIT_UNROLL for (int n = 0; n < N; ++n)
                store(out + c * stride + n * W, load<T>(out + c * stride + n * W) + sums[c][n]);
    }

    const Dense<In> m_;
    const Product p_;
    const Index width_, stride_;
    const Buffer<T> shift_, vectors_, out_, weights_;
    const Index sweeps_;
    Index fetched_by_[group];  // the first vector of the backward sweep that fetches each line
};

/// Adds the sums of M and of its squares, one of each for every shift. Needs place_stride == 1.
template <class In>
void dense_moments(const Dense<In>& m, double* __restrict sums, double* __restrict squares) {
    constexpr int W = lanes<double>;
    Index i = 0;
    for (; !m.by_line && i + 4 <= m.lines; i += 4) {  // four at a time, for fewer stores and more streams from memory
        const In* x[4] = {m.line(i), m.line(i + 1), m.line(i + 2), m.line(i + 3)};
        for (Index j = 0; j < m.length; ++j) {
            const double shift = m.shift[j], a = x[0][j] - shift, b = x[1][j] - shift;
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

}  // namespace pcakit
