// What a glance at each column of a dense table shows. The table's lines are its rows.
#pragma once

#include "dense.hpp"

namespace pcakit {

/// The mean of each column, which is exact for a constant one. It is rounded if all the cells are whole numbers.
template <class In>
void rough_means(const Dense<In>& m, double* __restrict means) {
    const In* const first = m.values;
    std::fill_n(means, m.length, 0.0);
    bool are_whole = true;
    for (Index i = 0; i < m.lines; ++i) {
        const In* x = m.line(i);
        for (Index j = 0; j < m.length; ++j) means[j] += double(x[j * m.place_stride]) - first[j * m.place_stride];
        for (Index j = 0; are_whole && j < m.length; ++j) are_whole = x[j * m.place_stride] == std::rint(x[j * m.place_stride]);
    }
    for (Index j = 0; j < m.length; ++j) {
        const double mean = first[j * m.place_stride] + means[j] / double(m.lines);
        means[j] = are_whole ? std::rint(mean) : mean;
    }
}

/// The lowest and the highest value of each column, less its gaps.
template <class In>
void column_ends(const Dense<In>& m, double* __restrict lowest, double* __restrict highest) {
    constexpr int W = lanes<double>;
    const auto include = [&](Index j, double low, double high) {
        lowest[j] = low < lowest[j] ? low : lowest[j];
        highest[j] = high > highest[j] ? high : highest[j];
    };
    std::fill_n(lowest, m.length, HUGE_VAL);
    std::fill_n(highest, m.length, -HUGE_VAL);
    Index done = 0;
    if (m.place_stride == 1) {
        for (; done + 4 <= m.lines; done += 4)  // four at a time, for fewer stores
            for (Index j = 0; j < m.length; ++j) {
                double low = lowest[j], high = highest[j];
                PCAKIT_UNROLL for (int r = 0; r < 4; ++r) {
                    const double x = m.line(done + r)[j];
                    low = x < low ? x : low;
                    high = x > high ? x : high;
                }
                lowest[j] = low;
                highest[j] = high;
            }
    } else if (m.line_stride == 1) {
        done = m.lines / W * W;
        for (Index j = 0; j < m.length; ++j) {
            Vector<double> low = Vector<double>{} + HUGE_VAL, high = -low;
            for (Index i = 0; i < done; i += W) {
                const Vector<double> x = load<double>(m.values + j * m.place_stride + i);
                low = x < low ? x : low;
                high = x > high ? x : high;
            }
            for (int lane = 0; lane < W; ++lane) include(j, low[lane], high[lane]);
        }
    }
    for (; done < m.lines; ++done)
        for (Index j = 0; j < m.length; ++j) include(j, m.line(done)[j * m.place_stride], m.line(done)[j * m.place_stride]);
}

/// Sets bit 9 + x for each value x that a column holds in every `step`-th row. It sets none unless all those values
/// are whole numbers from -9 to 9, or gaps.
template <class In>
void column_digits(const Dense<In>& m, Index step, std::int64_t* digits) {
    for (Index j = 0; j < m.length; ++j) {
        std::int64_t held = 0;
        for (Index i = 0; i < m.lines; i += step) {
            const In x = m.line(i)[j * m.place_stride];
            if (std::isnan(x)) continue;
            if (std::abs(x) > 9 || x != In(int(x))) {
                held = 0;
                break;
            }
            held |= std::int64_t(1) << (9 + int(x));
        }
        digits[j] = held;
    }
}

}  // namespace pcakit
