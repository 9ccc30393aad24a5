// Householder reflections of vectors: into the basis in which a matrix is tridiagonal, or back out of it.
#pragma once

#include "simd.hpp"

namespace pcakit {

/// Row j of `reflectors` is the v of I - v v', and is 0 up to place j. One sweep finishes a reflection, and takes the
/// inner products for the next.
template <class T>
class Reflections {
    static constexpr int W = lanes<T>, R = 4;  // R vectors share each load of a reflector
    static constexpr Index cached_bytes = 200'000;

  public:
    Reflections(const T* reflectors, Index size, bool back)
        : reflectors_(reflectors), size_(size), stride_(round_up(size, 64 / sizeof(T)) + W), back_(back),
          run_length_(std::max<Index>(8, cached_bytes / (stride_ * sizeof(T)))), run_((run_length_ + 2) * stride_) {}

    void apply(T* vectors, Index count) {
        const Buffer<T> padded(round_up(count, R) * stride_);
        for (Index i = 0; i < count; ++i) std::copy_n(vectors + i * size_, size_, &padded[i * stride_]);
        for (Index done = 0; done < size_; done += run_length_) {
            const Index length = std::min(run_length_, size_ - done);
            const Index lowest = back_ ? size_ - done - length : done;
            // Rows 0 and length + 1 are 0, so that the first sweep and the last are like the others.
            for (Index step = 0; step < length; ++step) {
                const Index j = back_ ? lowest + length - 1 - step : lowest + step;
                std::copy_n(reflectors_ + j * size_, size_, &run_[(step + 1) * stride_]);
            }
            std::fill_n(&run_[(length + 1) * stride_], stride_, T(0));
            for (Index i = 0; i < count; i += R) reflect(&padded[i * stride_], length, lowest / W * W);
        }
        for (Index i = 0; i < count; ++i) std::copy_n(&padded[i * stride_], size_, vectors + i * size_);
    }

  private:
    void reflect(T* x, Index length, Index first_place) const {
        const Index stride = stride_, end = size_;
        T along[R] = {};
        for (Index step = 0; step <= length; ++step) {
            const T *v = &run_[step * stride], *next = v + stride;
            Vector<T> sums[R] = {};
            for (Index c = first_place; c < end; c += W) {
                const Vector<T> v_c = load<T>(v + c), next_c = load<T>(next + c);
                PCAKIT_UNROLL for (int r = 0; r < R; ++r) {
                    const Vector<T> entries = load<T>(x + r * stride + c) - v_c * along[r];
                    store(x + r * stride + c, entries);
                    sums[r] += entries * next_c;
                }
            }
            PCAKIT_UNROLL for (int r = 0; r < R; ++r) along[r] = sum_lanes<T>(sums[r]);
        }
    }

    const T* const reflectors_;
    const Index size_, stride_;
    const bool back_;
    const Index run_length_;  // of the reflectors that stay in cache while all the vectors go through them
    const Buffer<T> run_;
};

}  // namespace pcakit
