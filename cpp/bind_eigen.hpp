// The bindings of the kernels for symmetric matrices and their eigenpairs.
#pragma once

#include "bind_arrays.hpp"
#include "finishing.hpp"
#include "reflections.hpp"
#include "small_eigen.hpp"
#include "tridiagonal_pairs.hpp"

namespace pcakit {

template <class T>
void bind_tridiagonalise(nb::module_& module) {
    module.def(
        "tridiagonalise",
        [](Array2<const double> matrix, Array2<T> reflectors, Array1<double> diagonal, Array1<double> beside) {
            const Index size = diagonal.size();
            nb::gil_scoped_release unlocked;
            Tridiagonaliser<T>(checked(matrix, size, size), size)
                .run(checked(reflectors, size, size), diagonal.data(), checked(beside, size - 1));
        },
        exact("matrix"), exact("reflectors"), exact("diagonal"), exact("beside"));
    module.def(
        "reflect",
        [](Array2<const T> reflectors, bool back, Array2<T> vectors) {
            const Index count = vectors.shape(0), size = vectors.shape(1);
            nb::gil_scoped_release unlocked;
            Reflections<T>(checked(reflectors, size, size), size, back).apply(vectors.data(), count);
        },
        exact("reflectors"), exact("back"), exact("vectors"));
}

inline void bind_tridiagonal_pairs(nb::module_& module) {
    static const auto tridiagonal = [](const Doubles& diagonal, const Doubles& beside) {
        const Index size = diagonal.size();
        return Tridiagonal{diagonal.data(), checked(beside, size - 1), size};
    };
    module.def(
        "tridiagonal_values",
        [](Doubles diagonal, Doubles beside, Index first, int bits, Array1<double> values) {
            const auto t = tridiagonal(diagonal, beside);
            const Index count = values.size();
            require(first >= 0 && count <= t.size - first, "an eigenvalue's position is out of range");
            require(0 <= bits && bits <= 52, "a double has 52 bits of fraction");
            nb::gil_scoped_release unlocked;
            Bisector(t).run(first, count, bits, values.data());
        },
        exact("diagonal"), exact("beside"), nb::arg("first"), nb::arg("bits"), exact("values"));
    module.def(
        "tridiagonal_vectors",
        [](Doubles diagonal, Doubles beside, Doubles values, Array2<double> vectors) {
            const auto t = tridiagonal(diagonal, beside);
            const Index count = values.size();
            nb::gil_scoped_release unlocked;
            Twister(t).run(values.data(), count, checked(vectors, count, t.size));
        },
        exact("diagonal"), exact("beside"), exact("values"), exact("vectors"));
    module.def(
        "tridiagonal_residuals",
        [](Doubles diagonal, Doubles beside, Doubles values, Array2<const double> vectors, Array1<double> residuals) {
            const auto t = tridiagonal(diagonal, beside);
            const Index count = values.size();
            const double* rows = checked(vectors, count, t.size);
            double* lengths = checked(residuals, count);
            nb::gil_scoped_release unlocked;
            for (Index v = 0; v < count; ++v) lengths[v] = tridiagonal_residual(t, values.data()[v], rows + v * t.size);
        },
        exact("diagonal"), exact("beside"), exact("values"), exact("vectors"), exact("residuals"));
}

inline void bind_small_eigen(nb::module_& module) {
    module.def(
        "small_eigenpairs",
        [](Array2<const double> matrix, Array1<double> values, Array2<double> vectors, Array1<double> residuals) {
            const Index size = values.size();
            require(Index(residuals.size()) <= size, "a residual's position is out of range");
            SmallEigenproblem(checked(matrix, size, size), size)
                .run(values.data(), checked(vectors, size, size), residuals.data(), residuals.size());
        },
        exact("matrix"), exact("values"), exact("vectors"), exact("residuals"));
}

inline void bind_finishing(nb::module_& module) {
    module.def(
        "mirror",
        [](Array2<double> matrix, Index first, Index end) {
            const Index size = matrix.shape(0);
            require(0 <= first && end <= size, "a row is out of range");
            nb::gil_scoped_release unlocked;
            mirror(checked(matrix, size, size), size, first, end);
        },
        exact("matrix"), nb::arg("first"), nb::arg("end"));
    module.def(
        "with_positive_lead",
        [](Array2<const double> rows, Array2<double> signed_rows, Array1<double> signs) {
            const Index count = rows.shape(0), length = rows.shape(1);
            nb::gil_scoped_release unlocked;
            with_positive_lead(rows.data(), count, length, checked(signed_rows, count, length), checked(signs, count));
        },
        exact("rows"), exact("signed_rows"), exact("signs"));
}

}  // namespace pcakit
