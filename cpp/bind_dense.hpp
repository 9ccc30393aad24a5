// The bindings of the kernels for dense blocks.
#pragma once

#include "bind_arrays.hpp"
#include "dense_gaps.hpp"
#include "dense_glance.hpp"
#include "dense_multiply.hpp"
#include "gram.hpp"

namespace pcakit {

template <class In>
Dense<In> dense(const Strided<In>& values, const Doubles& shift, bool by_line) {
    const Index lines = values.shape(0), length = values.shape(1);
    const double* shifts = checked(shift, by_line ? lines : length);
    // The stride along an axis of one entry may be anything.
    const Index line_stride = lines > 1 ? values.stride(0) : 1;
    const Index place_stride = length > 1 ? values.stride(1) : 1;
    return {values.data(), lines, length, line_stride, place_stride, shifts, by_line};
}

template <class In>
Dense<In> contiguous(const Dense<In>& m) {
    require(m.place_stride == 1 || m.line_stride == 1, "the lines or the places must be contiguous");
    return m;
}

template <class In>
void bind_gram(nb::module_& module) {
    module.def(
        "dense_gram",
        [](Strided<In> values, Doubles shift, bool by_line, bool single, Doubles scale, Doubles coefficients,
           Array2<double> gram, Array1<double> sums, Array1<double> squares, Array1<double> coarseness,
           std::uint64_t seed) {
            const auto m = dense(values, shift, by_line);
            const auto to = gram_sums(m.lines, m.length, scale, coefficients, gram, sums, squares);
            double* record = coarseness.is_valid() ? checked(coarseness, m.length) : nullptr;
            nb::gil_scoped_release unlocked;
            dense_gram(m, to, single, record, seed);
        },
        exact("values"), exact("shift"), exact("by_line"), exact("single"), exact("scale"), exact("coefficients"),
        exact("gram"), exact("sums"), exact("squares"), exact("coarseness").none() = nb::none(), nb::arg("seed") = 0);
}

template <class In>
void bind_dense(nb::module_& module) {
    module.def(
        "dense_multiply",
        [](Strided<In> values, Doubles shift, bool by_line, bool single, Array2<const double> vectors,
           Array2<double> scores, Doubles scale, Array2<double> out) {
            const auto m = contiguous(dense(values, shift, by_line));
            const auto p = product(m.lines, m.length, vectors, scores, scale, out);
            if (!m.lines || !m.length || !p.width) return;
            nb::gil_scoped_release unlocked;
            if (single) dense_multiply<In>(m, p);
            else dense_multiply<double>(m, p);
        },
        exact("values"), exact("shift"), exact("by_line"), exact("single"), exact("vectors").none(), exact("scores"),
        exact("scale"), exact("out").none());
    module.def(
        "dense_moments",
        [](Strided<In> values, Doubles shift, bool by_line, Array1<double> sums, Array1<double> squares) {
            const auto m = contiguous(dense(values, shift, by_line));
            nb::gil_scoped_release unlocked;
            dense_moments(m.place_stride == 1 ? m : m.turned(), checked(sums, shift.size()), checked(squares, shift.size()));
        },
        exact("values"), exact("shift"), exact("by_line"), exact("sums"), exact("squares"));
    module.def(
        "dense_squared_lengths",
        [](Strided<In> values, Doubles shift, bool by_line, Doubles factor, Doubles offset, Array1<double> lengths) {
            const auto m = contiguous(dense(values, shift, by_line));
            nb::gil_scoped_release unlocked;
            dense_squared_lengths(m, checked(factor, m.length), checked(offset, m.length), checked(lengths, m.lines));
        },
        exact("values"), exact("shift"), exact("by_line"), exact("factor"), exact("offset"), exact("lengths"));
    module.def(
        "dense_observed_moments",
        [](Strided<In> values, Doubles shift, bool by_line, Array1<double> sums, Array1<double> squares,
           Array1<double> gaps) {
            const auto m = contiguous(dense(values, shift, by_line));
            const Index size = shift.size();
            if (!m.lines || !m.length) return;
            nb::gil_scoped_release unlocked;
            dense_observed_moments(m.place_stride == 1 ? m : m.turned(), checked(sums, size), checked(squares, size),
                                   checked(gaps, size));
        },
        exact("values"), exact("shift"), exact("by_line"), exact("sums"), exact("squares"), exact("gaps"));
    module.def(
        "dense_fill",
        [](Strided<In> values, Doubles fill, bool by_line, bool adds, Array2<In> out) {
            const auto m = dense(values, fill, by_line);
            In* cells = checked(out, m.lines, m.length);
            if (!m.lines || !m.length) return;
            require(m.place_stride == 1, "the places must be contiguous");
            nb::gil_scoped_release unlocked;
            dense_fill(m, adds, cells);
        },
        exact("values"), exact("fill"), exact("by_line"), exact("adds"), exact("out"));
}

template <class Byte>
void bind_bytes(nb::module_& module) {
    module.def(
        "byte_multiply",
        [](Strided<Byte> values, Doubles shift, bool by_line, Array2<const double> vectors, Array2<double> scores,
           Doubles scale, Array2<double> out) {
            const auto m = dense(values, shift, by_line);
            const auto p = product(m.lines, m.length, vectors, scores, scale, out);
            if (!m.lines || !p.width) return;
            require(m.place_stride == 1 && m.length >= 16, "the lines must be contiguous, with 16 places or more");
            nb::gil_scoped_release unlocked;
            if (by_line) DenseProduct<float, Byte, Shift::by_line>(m, p).run();
            else DenseProduct<float, Byte, Shift::by_place>(m, p).run();
        },
        exact("values"), exact("shift"), exact("by_line"), exact("vectors").none(), exact("scores"), exact("scale"),
        exact("out").none());
}

template <class In>
void bind_glance(nb::module_& module) {
    static const auto table = [](const Strided<In>& values) {
        return Dense<In>{values.data(), Index(values.shape(0)), Index(values.shape(1)), values.stride(0), values.stride(1), nullptr, false};
    };
    module.def(
        "rough_means",
        [](Strided<In> values, Array1<double> means) {
            const auto m = table(values);
            require(m.lines > 0, "a mean's rows are out of range");
            rough_means(m, checked(means, m.length));
        },
        exact("values"), exact("means"));
    module.def(
        "column_ends",
        [](Strided<In> values, Index step, Array2<double> ends, Array1<std::int64_t> digits) {
            const auto m = table(values);
            require(0 < step && step <= std::max<Index>(1, m.lines), "the step is out of range");
            double* lowest = checked(ends, 2, m.length);
            column_ends(m, lowest, lowest + m.length);
            column_digits(m, step, checked(digits, m.length));
        },
        exact("values"), nb::arg("step"), exact("ends"), exact("digits"));
}

}  // namespace pcakit
