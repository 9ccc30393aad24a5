// Every eigenpair of a small symmetric matrix, by the implicit QR algorithm. For these, LAPACK's set-up and NumPy's
// take longer than the arithmetic.
#pragma once

#include <numeric>
#include <vector>

#include "tridiagonal_form.hpp"

namespace pcakit {

class SmallEigenproblem {
    static constexpr int W = lanes<double>;

  public:
    SmallEigenproblem(const double* matrix, Index size)
        : matrix_(matrix), size_(size), stride_(round_up(size, W)), diagonal_(size), beside_(size), rows_(size * stride_),
          scratch_(stride_) {}

    /// The values descend, and a negative one is given as 0. The first so many residuals are measured on the matrix.
    void run(double* values, double* vectors, double* residuals, Index n_residuals) {
        Tridiagonaliser<double>(matrix_, size_).run(vectors, diagonal_.data(), beside_.data());
        gather_reflections(vectors);
        diagonalise();
        std::vector<Index> order(size_);
        std::iota(order.begin(), order.end(), 0);
        const auto key = [&](Index i) { return std::isnan(diagonal_[i]) ? HUGE_VAL : diagonal_[i]; };
        std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return key(a) > key(b); });
        for (Index i = 0; i < size_; ++i) {
            values[i] = std::max(diagonal_[order[i]], 0.0);
            std::copy_n(row(order[i]), size_, vectors + i * size_);
            if (i < n_residuals) residuals[i] = residual(values[i], row(order[i]));
        }
    }

  private:
    double* row(Index i) const { return &rows_[i * stride_]; }

    /// Makes the rows the basis in which the matrix is tridiagonal. Last to first, a reflection meets only later rows.
    void gather_reflections(const double* reflectors) {
        double* const v = scratch_.data();
        for (Index j = size_ - 1; j >= 0; --j) {
            row(j)[j] = 1;
            std::copy_n(reflectors + j * size_, size_, v);
            for (Index i = j + 1; i < size_; ++i) {
                double* const x = row(i);
                Vector<double> sum = {};
                for (Index c = j / W * W; c < stride_; c += W) sum += load<double>(x + c) * load<double>(v + c);
                const double along = sum_lanes<double>(sum);
                for (Index c = j / W * W; c < stride_; c += W) store(x + c, load<double>(x + c) - load<double>(v + c) * along);
            }
        }
    }

    /// Whether entries i and i + 1 are as good as uncoupled. With NaN they count so, which ends the iteration.
    bool splits_after(Index i) const {
        constexpr double roundoff = 0x1p-53;
        const double product = std::abs(diagonal_[i] * diagonal_[i + 1]);
        return !(beside_[i] * beside_[i] > roundoff * roundoff * product + 1e-280);
    }

    void diagonalise() {
        Index sweeps_left = 40 * size_;  // they need about two for each value; a miss would show in the residuals
        Index last_checked = -1;
        for (Index last = size_ - 1; last > 0 && sweeps_left;) {
            Index first = last;
            while (first > 0 && !splits_after(first - 1)) --first;
            if (first == last) {
                --last;
                continue;
            }
            if (first != last_checked && std::abs(diagonal_[first]) < std::abs(diagonal_[last])) reverse(first, last);
            last_checked = first;
            sweep(first, last);
            --sweeps_left;
        }
    }

    /// A graded matrix keeps its small eigenvalues only if the sweeps start at its large end.
    void reverse(Index first, Index last) {
        std::reverse(&diagonal_[first], &diagonal_[last] + 1);
        std::reverse(&beside_[first], &beside_[last]);
        for (; first < last; ++first, --last) std::swap_ranges(row(first), row(first) + size_, row(last));
    }

    /// One QR step with Wilkinson's shift, which chases a bulge down the unreduced block (Golub and Van Loan, 8.3).
    void sweep(Index first, Index last) {
        double *const d = diagonal_.data(), *const e = beside_.data();
        if (first > 0) e[first - 1] = 0;
        const double half = (d[last - 1] - d[last]) / 2, square = e[last - 1] * e[last - 1];
        const double shift = d[last] - square / (half + std::copysign(std::sqrt(half * half + square), half));
        double lead = d[first] - shift, bulge = e[first];
        for (Index i = first; i < last; ++i) {
            const double squares = lead * lead + bulge * bulge;
            const double length = squares > 1e-280 ? std::sqrt(squares) : std::hypot(lead, bulge);
            const double c = length ? lead / length : 1, s = length ? bulge / length : 0;
            if (i > first) e[i - 1] = length;
            const double turned = s * (d[i + 1] - d[i]) + 2 * c * e[i];
            d[i] += s * turned;
            d[i + 1] -= s * turned;
            lead = e[i] = c * turned - e[i];
            if (i + 1 < last) {
                bulge = s * e[i + 1];
                e[i + 1] *= c;
            }
            double *const upper = row(i), *const lower = row(i + 1);
            for (Index j = 0, end = stride_; j < end; j += W) {
                const Vector<double> x = load<double>(upper + j), y = load<double>(lower + j);
                store(upper + j, x * c + y * s);
                store(lower + j, y * c - x * s);
            }
        }
    }

    double residual(double value, const double* vector) const {
        double* __restrict missed = scratch_.data();
        std::fill_n(missed, size_, 0.0);
        for (Index i = 0; i < size_; ++i)
            for (Index j = 0; j < size_; ++j) missed[j] += vector[i] * matrix_[i * size_ + j];
        double squares = 0;
        for (Index j = 0; j < size_; ++j) squares += (missed[j] - value * vector[j]) * (missed[j] - value * vector[j]);
        return std::sqrt(squares);
    }

    const double* const matrix_;
    const Index size_, stride_;
    const Buffer<double> diagonal_, beside_, rows_, scratch_;
};

}  // namespace pcakit
