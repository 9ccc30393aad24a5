// The forward half of a dense product with few vectors and short lines, such as two scores of a tall, narrow table.
#pragma once

#include "dense.hpp"

namespace pcakit {

/// The lanes hold neighbouring lines, so none is idle however few the places and the vectors are. Sums are in float64.
template <class In>
class NarrowProduct {
    static constexpr int H = lanes<double>, R = 2;  // R vectors of lines at a time hide the latency

  public:
    static bool suits(const Dense<In>& m, const Product& p) { return p.width <= 4 && m.length <= 32; }

    NarrowProduct(const Dense<In>& m, const Product& p) : m_(m), p_(p) {}

    void run() const {
        if (p_.width == 1) run<1>();
        else if (p_.width == 2) run<2>();
        else if (p_.width == 3) run<3>();
        else run<4>();
    }

  private:
    template <int N>
    void run() const {
        Index first = 0, offsets[R * H];
        const auto in_line = [](const In* x, int r) { return load<double>(x + r * H); };
        const auto scattered = [&offsets](const In* x, int r) { return load_at(x, offsets + r * H); };
        for (int i = 0; i < R * H; ++i) offsets[i] = i * m_.line_stride;
        for (; first + R * H <= m_.lines; first += R * H) {
            if (m_.line_stride == 1) multiply<N>(first, R * H, in_line);
            else multiply<N>(first, R * H, scattered);
        }
        const Index count = m_.lines - first;
        if (!count) return;
        std::fill(offsets + count, offsets + R * H, 0);  // spare lanes repeat a line, and are never stored
        multiply<N>(first, count, scattered);
    }

    /// read(place, r) gives that place of the r-th H lines.
    template <int N, class Read>
    PCAKIT_INLINE void multiply(Index first, Index count, Read read) const {
        double line_shifts[R * H] = {};
        if (m_.by_line) std::copy_n(m_.shift + first, count, line_shifts);
        Vector<double> sums[R][N] = {};
        const In* x = m_.line(first);
        for (Index j = 0; j < m_.length; ++j, x += m_.place_stride)
            PCAKIT_UNROLL for (int r = 0; r < R; ++r) {
                const Vector<double> cells = read(x, r);
                const Vector<double> centred = m_.by_line ? cells - load<double>(line_shifts + r * H) : cells - m_.shift[j];
                PCAKIT_UNROLL for (int c = 0; c < N; ++c) sums[r][c] += centred * p_.vectors[c * m_.length + j];
            }
        double totals[N][R * H];
        PCAKIT_UNROLL for (int r = 0; r < R; ++r)
            PCAKIT_UNROLL for (int c = 0; c < N; ++c) store(&totals[c][r * H], sums[r][c]);
        double* __restrict scores = p_.scores + first * N;
        const double* __restrict scale = p_.scale + first;
        for (Index i = 0; i < count; ++i)
            for (int c = 0; c < N; ++c) scores[i * N + c] = (scores[i * N + c] + totals[c][i]) * scale[i];
    }

    const Dense<In> m_;
    const Product p_;
};

}  // namespace pcakit
