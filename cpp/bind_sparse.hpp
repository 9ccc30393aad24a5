// The bindings of the kernels for compressed lines.
#pragma once

#include <nanobind/stl/pair.h>

#include "bind_arrays.hpp"
#include "sparse_gram.hpp"

namespace pcakit {

template <class In, class I>
Sparse<In, I> sparse(const Array1<const In>& values, const Array1<const I>& places, const Starts& starts,
                     Index length) {
    const Index lines = count_lines(starts, values.size(), length);
    return {values.data(), checked(places, values.size()), starts.data(), lines, length};
}

template <class In, class I>
void bind_sparse(nb::module_& module) {
    using Values = Array1<const In>;
    using Places = Array1<const I>;
    module.def(
        "sparse_multiply",
        [](Values values, Places places, Starts starts, Index length, bool single, Array2<const double> vectors,
           Array2<double> scores, Doubles scale, Array2<double> out) {
            const auto m = sparse(values, places, starts, length);
            const auto p = product(m.lines, length, vectors, scores, scale, out);
            nb::gil_scoped_release unlocked;
            if (single) sparse_multiply<In>(m, p);
            else sparse_multiply<double>(m, p);
        },
        exact("values"), exact("places"), exact("starts"), nb::arg("length"), exact("single"), exact("vectors").none(),
        exact("scores"), exact("scale"), exact("out").none());
    module.def(
        "sparse_gram",
        [](Values values, Places places, Starts starts, Index length, bool single, Doubles scale, Doubles coefficients,
           Array2<double> gram, Array1<double> sums, Array1<double> squares) {
            const auto m = sparse(values, places, starts, length);
            const auto to = gram_sums(m.lines, length, scale, coefficients, gram, sums, squares);
            nb::gil_scoped_release unlocked;
            if (single) SparseGram<float, In, I>(m, to).run();
            else SparseGram<double, In, I>(m, to).run();
        },
        exact("values"), exact("places"), exact("starts"), nb::arg("length"), exact("single"), exact("scale"),
        exact("coefficients"), exact("gram"), exact("sums"), exact("squares"));
    module.def(
        "sparse_take",
        [](Values values, Places places, Starts starts, Index length, Places renumbered, Array1<In> to_values,
           Array1<I> to_places, Array1<std::int64_t> to_starts) {
            const auto m = sparse(values, places, starts, length);
            nb::gil_scoped_release unlocked;
            sparse_take(m, checked(renumbered, length), checked(to_values, values.size()), checked(to_places, values.size()),
                        checked(to_starts, starts.size()));
        },
        exact("values"), exact("places"), exact("starts"), nb::arg("length"), exact("renumbered"), exact("to_values"),
        exact("to_places"), exact("to_starts"));
    module.def(
        "sparse_beyond",
        [](Values values, Places places, Starts starts, Index length, Array2<const double> bounds,
           Array1<std::int64_t> entries) {
            const auto m = sparse(values, places, starts, length);
            nb::gil_scoped_release unlocked;
            return sparse_beyond(m, checked(bounds, length, 2), checked(entries, values.size()));
        },
        exact("values"), exact("places"), exact("starts"), nb::arg("length"), exact("bounds"), exact("entries"));
    module.def(
        "sparse_moments",
        [](Values values, Places places, Starts starts, Index length, bool by_line, Array2<double> tallies) {
            const auto m = sparse(values, places, starts, length);
            double* table = checked(tallies, by_line ? m.lines : length, Index(sizeof(Tally) / sizeof(double)));
            nb::gil_scoped_release unlocked;
            sparse_moments(m, by_line, reinterpret_cast<Tally*>(table));
        },
        exact("values"), exact("places"), exact("starts"), nb::arg("length"), exact("by_line"), exact("tallies"));
}

template <class I>
void bind_places(nb::module_& module) {
    bind_sparse<float, I>(module);
    bind_sparse<double, I>(module);
    module.def(
        "sparse_inspect",
        [](Array1<const I> places, Starts starts, Index length) {
            nb::gil_scoped_release unlocked;
            return inspect(places.data(), starts.data(), count_lines(starts, places.size(), length), length);
        },
        exact("places"), exact("starts"), nb::arg("length"));
}

}  // namespace pcakit
