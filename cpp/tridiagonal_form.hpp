// Householder's reduction of a symmetric matrix to tridiagonal form.
#pragma once

#include "simd.hpp"

namespace pcakit {

/// Column j is cleared by the reflection I - v v', which takes v w' + w v' from the rest of the matrix. One sweep
/// subtracts that, and multiplies by the next v while the entries are in registers.
template <class T>
class Tridiagonaliser {
    static constexpr int W = lanes<T>, H = lanes<double>;
    static constexpr int R = std::min(W, 4);  // rows that are swept together

  public:
    Tridiagonaliser(const double* matrix, Index size)
        : size_(size), padded_(round_up(size, W)), triangle_(padded_ * (padded_ + W) / 2), v_(padded_), w_(padded_),
          next_(padded_), product_(padded_) {
        for (Index i = 0; i < size; ++i) std::copy(matrix + i * size + start(i), matrix + (i + 1) * size, row(i) + start(i));
    }

    /// Row j of `reflectors` becomes the j-th v, whose squared length is 2, or 0 if the column was clear already.
    void run(T* reflectors, double* diagonal, double* beside) {
        T *const v = v_.data(), *const w = w_.data(), *const next = next_.data(), *const product = product_.data();
        for (Index j = 0; j < size_; ++j) {
            const T* stored = row(j);
            const T v_j = v[j], w_j = w[j];
            for (Index c = j; c < size_; ++c) next[c] = stored[c] - v_j * w[c] - w_j * v[c];
            diagonal[j] = std::exchange(next[j], 0);
            if (j + 1 < size_) beside[j] = make_reflector(j + 1);
            std::copy_n(next, size_, reflectors + j * size_);

            // By turns down and up, so that a sweep begins with what the last one left in cache.
            const Index top = (j + 1) / R * R, bottom = round_up(size_, R) - R;
            for (Index i = top; i <= bottom; i += R) sweep(j % 2 ? i : bottom - (i - top));

            // With p the matrix times v, w is p - (v'p / 2) v.
            std::fill(product + start(j), product + j + 1, T(0));
            const T half = T(dot(next, product, j) / 2);
            for (Index c = j; c < size_; ++c) {
                v[c] = next[c];
                w[c] = std::exchange(product[c], 0) - half * next[c];
            }
        }
    }

  private:
    /// A row is stored from the start of the vector that holds its diagonal entry.
    static Index start(Index i) { return i / W * W; }

    /// The address that row i would have if it were stored whole.
    T* row(Index i) const {
        const Index first = start(i);
        const Index earlier_rows = first * padded_ - first * (first - W) / 2;
        return &triangle_[earlier_rows + (i - first) * (padded_ - first) - first];
    }

    /// The inner product of two vectors, of which one is 0 before place `first`.
    double dot(const T* x, const T* y, Index first) const {
        Vector<double> sum = {};
        for (Index c = start(first); c < padded_; c += H) sum += load<double>(x + c) * load<double>(y + c);
        return sum_lanes<double>(sum);
    }

    /// Turns `next_` into the v that reflects it onto the axis `lead`, and returns its entry after that.
    double make_reflector(Index lead) {
        const double head = std::exchange(next_[lead], 0);
        const double rest = dot(next_.data(), next_.data(), lead);
        if (rest < std::numeric_limits<T>::min()) {
            std::fill_n(next_.data(), size_, T(0));
            return head;
        }
        const double length = std::sqrt(head * head + rest);
        const double reflected = -std::copysign(length, head);
        const double factor = 1 / std::sqrt(length * (length + std::abs(head)));
        for (Index c = lead + 1; c < size_; ++c) next_[c] = T(next_[c] * factor);
        next_[lead] = T((head - reflected) * factor);
        return reflected;
    }

    /// Updates R rows from i, and adds their share of the matrix times `next_` to `product_`.
    PCAKIT_INLINE void sweep(Index i) {
        const T *v = v_.data(), *w = w_.data(), *next = next_.data();
        T* const product = product_.data();
        T* rows[R];
        T v_i[R], w_i[R], next_i[R];
        PCAKIT_UNROLL for (int r = 0; r < R; ++r) {
            rows[r] = row(i + r);
            v_i[r] = v[i + r];
            w_i[r] = w[i + r];
            next_i[r] = next[i + r];
        }
        Vector<T> sums[R] = {};
        // Returns what the entries' mirror images add to the product.
        const auto update = [&](Index c, Vector<T> mirrored) __attribute__((always_inline)) {
            const Vector<T> v_c = load<T>(v + c), w_c = load<T>(w + c), next_c = load<T>(next + c);
            PCAKIT_UNROLL for (int r = 0; r < R; ++r) {
                const Vector<T> entries = load<T>(rows[r] + c) - w_c * v_i[r] - v_c * w_i[r];
                store(rows[r] + c, entries);
                sums[r] += entries * next_c;
                mirrored += entries * next_i[r];
            }
            return mirrored;
        };
        update(start(i), Vector<T>{});  // the square on the diagonal holds its own mirror image
        for (Index c = start(i) + W, end = padded_; c < end; c += W) store(product + c, update(c, load<T>(product + c)));
        PCAKIT_UNROLL for (int r = 0; r < R; ++r) product[i + r] += sum_lanes<T>(sums[r]);
    }

    const Index size_, padded_;
    const Buffer<T> triangle_, v_, w_, next_, product_;
};

}  // namespace pcakit
