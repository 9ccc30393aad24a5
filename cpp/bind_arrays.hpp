// The arrays that the bindings take, and the checks of their shapes.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stdexcept>

#include "gram_tiles.hpp"

namespace pcakit {

namespace nb = nanobind;

template <class T>
using Array1 = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
template <class T>
using Array2 = nb::ndarray<T, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
template <class T>
using Array3 = nb::ndarray<T, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
template <class T>
using Strided = nb::ndarray<const T, nb::ndim<2>, nb::device::cpu>;
using Doubles = Array1<const double>;
using Starts = Array1<const std::int64_t>;

inline void require(bool holds, const char* otherwise) {
    if (!holds) throw std::invalid_argument(otherwise);
}

template <class T>
T* checked(const Array1<T>& array, Index size) {
    require(Index(array.size()) == size, "an array's size does not match the block");
    return array.data();
}

/// By shape, since a transposed array has the right size, and a product of sizes can overflow.
template <class T>
T* checked(const Array2<T>& array, Index rows, Index columns) {
    require(Index(array.shape(0)) == rows && Index(array.shape(1)) == columns, "an array's shape does not match the block");
    return array.data();
}

inline Index count_lines(const Starts& starts, Index entries, Index length) {
    require(length >= 0, "a line's length cannot be negative");
    const std::int64_t *first = starts.data(), *last = first + starts.size();
    require(first != last && *first >= 0 && last[-1] <= entries && std::is_sorted(first, last),
            "line starts must ascend within the entries");
    return last - first - 1;
}

inline Product product(Index lines, Index length, const Array2<const double>& vectors,
                       const Array2<double>& scores, const Doubles& scale, const Array2<double>& out) {
    const Index width = scores.shape(1);
    Product p = {};
    p.width = width;
    if (vectors.is_valid()) p.vectors = checked(vectors, width, length);
    p.scores = checked(scores, lines, width);
    p.scale = checked(scale, lines);
    if (out.is_valid()) p.out = checked(out, width, length);
    return p;
}

inline GramSums gram_sums(Index lines, Index length, const Doubles& scale, const Doubles& coefficients,
                          const Array2<double>& gram, const Array1<double>& sums, const Array1<double>& squares) {
    return {checked(scale, lines), checked(coefficients, lines), checked(gram, length, length), checked(sums, length),
            checked(squares, length)};
}

inline auto exact(const char* name) { return nb::arg(name).noconvert(); }

}  // namespace pcakit
