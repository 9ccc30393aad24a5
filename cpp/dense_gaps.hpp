// A dense block with gaps, which are NaN. Scattered gaps would mispredict a branch, so none is taken on a cell.
#pragma once

#include "dense.hpp"

namespace pcakit {

/// The shifts of a run of cells: one line, or several short ones that lie end to end and so fill whole vectors.
template <class T>
class RunShifts {
  public:
    template <class In>
    explicit RunShifts(const Dense<In>& m)
        : lines(!m.by_line && m.line_stride == m.length ? std::max<Index>(1, 512 / m.length) : 1),
          cells(lines * m.length), shifts_(m.by_line ? m.lines : cells), by_line_(m.by_line) {
        if (m.by_line) std::copy_n(m.shift, m.lines, shifts_.data());
        else for (Index i = 0; i < lines; ++i) std::copy_n(m.shift, m.length, &shifts_[i * m.length]);
    }

    /// The shifts of N cells from the j-th, in the run that starts at line i.
    template <int N>
    PCAKIT_INLINE Vector<T, N> at(Index i, Index j) const {
        return by_line_ ? Vector<T, N>{} + shifts_[i] : load<T, N>(&shifts_[j]);
    }

    const Index lines, cells;  // of a whole run

  private:
    const Buffer<T> shifts_;
    const bool by_line_;
};

/// Cuts `count` cells into vectors of T, and the last few into single ones: visit(their number, the first).
template <class T, class Visit>
PCAKIT_INLINE void each_vector(Index count, Visit visit) {
    Index j = 0;
    for (; j + lanes<T> <= count; j += lanes<T>) visit(std::integral_constant<int, lanes<T>>{}, j);
    for (; j < count; ++j) visit(std::integral_constant<int, 1>{}, j);
}

/// Lane by lane: `if_gap` where the cell is NaN, and `otherwise` elsewhere.
template <class V>
PCAKIT_INLINE V where_gap(V cells, V if_gap, V otherwise) {
    using Bits = decltype(cells != cells);
    const Bits is_gap = cells != cells;
    return V((Bits(if_gap) & is_gap) | (Bits(otherwise) & ~is_gap));
}

template <class T, class V>
PCAKIT_INLINE void add_to(T* totals, V terms) {
    store(totals, load<T, sizeof(V) / sizeof(T)>(totals) + terms);
}

/// Adds the sums and squares of M's observed cells, and counts its gaps. Needs place_stride == 1.
template <class In>
void dense_observed_moments(const Dense<In>& m, double* sums, double* squares, double* gaps) {
    const RunShifts<double> run(m);
    // A total for each cell of a run; or if the shifts go by line, for each lane.
    const Index size = m.by_line ? lanes<double> : run.cells;
    const Buffer<double> run_sums(size), run_squares(size), run_gaps(size);
    const auto hand_over = [&](Index from, Index to) {
        sums[to] += std::exchange(run_sums[from], 0);
        squares[to] += std::exchange(run_squares[from], 0);
        gaps[to] += std::exchange(run_gaps[from], 0);
    };
    for (Index i = 0; i < m.lines; i += run.lines) {
        const In* x = m.line(i);
        each_vector<double>(std::min(run.lines, m.lines - i) * m.length, [&](auto n, Index j) {
            constexpr int N = decltype(n)::value;
            const Vector<double, N> cells = load<double, N>(x + j);
            const Vector<double, N> zero = {};
            const Vector<double, N> y = where_gap(cells, zero, cells - run.template at<N>(i, j));
            const Index total = m.by_line ? 0 : j;
            add_to(&run_sums[total], y);
            add_to(&run_squares[total], y * y);
            add_to(&run_gaps[total], where_gap(cells, zero + 1, zero));
        });
        if (m.by_line)
            for (Index lane = 0; lane < size; ++lane) hand_over(lane, i);
    }
    if (!m.by_line)
        for (Index j = 0; j < size; ++j) hand_over(j, j % m.length);
}

/// Copies the values to `out`, with the shift in each gap. If `adds`, that is on top of what `out` held there.
/// Needs place_stride == 1.
template <class In>
void dense_fill(const Dense<In>& m, bool adds, In* out) {
    const RunShifts<In> run(m);
    for (Index i = 0; i < m.lines; i += run.lines) {
        const In* x = m.line(i);
        In* filled = out + i * m.length;
        each_vector<In>(std::min(run.lines, m.lines - i) * m.length, [&](auto n, Index j) {
            constexpr int N = decltype(n)::value;
            Vector<In, N> fills = run.template at<N>(i, j);
            if (adds) fills += load<In, N>(filled + j);
            const Vector<In, N> cells = load<In, N>(x + j);
            store(filled + j, where_gap(cells, fills, cells));
        });
    }
}

}  // namespace pcakit
