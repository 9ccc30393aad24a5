// The bindings of the kernels for genotypes.
#pragma once

#include "bind_arrays.hpp"
#include "packed_gram.hpp"
#include "packed_ld.hpp"
#include "packed_samples.hpp"
#include "sparse.hpp"
#if defined(PCAKIT_AMX)
#include "packed_amx.hpp"
#endif

namespace pcakit {

using Bytes = Array2<const std::uint8_t>;
using Mask = Array1<const std::uint8_t>;

inline Packed packed(const Bytes& bytes, const Starts& rows, Index length) {
    require(length > 0 && Index(bytes.shape(1)) == (length - 1) / 4 + 1, "a row of bytes must hold one line");
    const auto inside = [&](std::int64_t row) { return 0 <= row && row < Index(bytes.shape(0)); };
    require(std::all_of(rows.data(), rows.data() + rows.size(), inside), "a row is out of range");
    return Packed{bytes.data(), rows.data(), Index(rows.size()), length};
}

inline void bind_packed(nb::module_& module) {
    module.def(
        "packed_counts",
        [](Bytes bytes, Starts rows, Index length, Array2<std::int64_t> counts, Mask mask) {
            const auto m = packed(bytes, rows, length);
            const std::uint8_t* chosen = mask.is_valid() ? checked(mask, bytes.shape(1)) : nullptr;
            nb::gil_scoped_release unlocked;
            packed_counts(m, chosen, checked(counts, m.lines, 4));
        },
        exact("packed"), exact("rows"), nb::arg("length"), exact("counts"), exact("mask").none() = nb::none());
    module.def(
        "packed_prune",
        [](Bytes bytes, Starts rows, Index length, Mask mask, Starts firsts, double limit, Array1<std::uint8_t> kept) {
            const auto m = packed(bytes, rows, length);
            nb::gil_scoped_release unlocked;
            Pruner(m, checked(mask, bytes.shape(1))).run(checked(firsts, m.lines), limit, checked(kept, m.lines));
        },
        exact("packed"), exact("rows"), nb::arg("length"), exact("mask"), exact("firsts"), nb::arg("limit"), exact("kept"));
    module.def(
        "packed_gap_grams",
        [](Bytes bytes, Starts rows, Index length, Array2<const double> vectors, Index first,
           Array3<double> grams) {
            const auto m = packed(bytes, rows, length);
            const Index count = grams.shape(0), used = grams.shape(1), width = grams.shape(2);
            require(first >= 0 && count <= length - first, "a place is out of range");
            require(width % 8 == 0 && used <= width, "the vectors' size must be a multiple of 8");
            nb::gil_scoped_release unlocked;
            packed_gap_grams(m, checked(vectors, m.lines, width), width, used, first, count, grams.data());
        },
        exact("packed"), exact("rows"), nb::arg("length"), exact("vectors"), nb::arg("first"), exact("grams"));
    module.def(
        "packed_place_sums",
        [](Bytes bytes, Starts rows, Index length, Array2<const double> levels, Array1<double> sums) {
            const auto m = packed(bytes, rows, length);
            nb::gil_scoped_release unlocked;
            packed_place_sums(m, checked(levels, m.lines, 4), checked(sums, length));
        },
        exact("packed"), exact("rows"), nb::arg("length"), exact("levels"), exact("sums"));
    module.def(
        "packed_unpack",
        [](Bytes bytes, Starts rows, Index length, Array2<const double> levels, Index first, Index step,
           Array2<float> out) {
            const auto m = packed(bytes, rows, length);
            const Index count = out.shape(1);
            const double* level = checked(levels, m.lines, 4);
            float* cells = checked(out, m.lines, count);
            require(first >= 0 && step > 0, "a place is out of range");
            if (!count) return;
            require(first < length && count - 1 <= (length - 1 - first) / step, "a place is out of range");
            nb::gil_scoped_release unlocked;
            packed_unpack(m, level, first, step, count, cells);
        },
        exact("packed"), exact("rows"), nb::arg("length"), exact("levels"), nb::arg("first"), nb::arg("step"),
        exact("out"));
    module.def(
        "packed_multiply",
        [](Bytes bytes, Starts rows, Index length, Array2<const double> levels, bool has_gaps, bool single,
           Array2<const double> vectors, Array2<double> scores, Doubles scale, Array2<double> out) {
            const auto m = packed(bytes, rows, length);
            const auto p = product(m.lines, length, vectors, scores, scale, out);
            const double* level = checked(levels, m.lines, 4);
            nb::gil_scoped_release unlocked;
#if defined(PCAKIT_AMX)
            if (single) return amx_packed_multiply(m, level, has_gaps, p);
#endif
            if (single) packed_multiply<float>(m, level, has_gaps, p);
            else packed_multiply<double>(m, level, has_gaps, p);
        },
        exact("packed"), exact("rows"), nb::arg("length"), exact("levels"), exact("has_gaps"), exact("single"),
        exact("vectors").none(), exact("scores"), exact("scale"), exact("out").none());
}

inline void bind_packed_gram(nb::module_& module) {
    module.def(
        "packed_quartets",
        [](Bytes bytes, Starts rows, Index length, Mask flipped, Array3<Quartet> quartets) {
            const auto m = packed(bytes, rows, length);
            const bool has_shape = Index(quartets.shape(1)) == length && quartets.shape(2) == strip_quartets;
            require(has_shape && Index(quartets.shape(0)) * strip_lines == m.lines, "an array's shape does not match the block");
            nb::gil_scoped_release unlocked;
            packed_quartets(m, checked(flipped, m.lines), quartets.data());
        },
        exact("packed"), exact("rows"), nb::arg("length"), exact("flipped"), exact("quartets"));
    module.def(
        "quartet_gram",
        [](Array3<const Quartet> quartets, Array1<const std::uint16_t> multiples, Doubles units, Doubles gap_levels,
           Starts gap_starts, Starts gap_places, Starts columns, Array2<double> matrix) {
            const Index strips = quartets.shape(0), length = quartets.shape(1), lines = strips * strip_lines;
            require(quartets.shape(2) == strip_quartets, "an array's shape does not match the block");
            const WeightedQuartets m = {quartets.data(), strips, length, checked(multiples, lines), checked(units, strips),
                                        checked(gap_levels, lines), checked(gap_starts, lines + 1), gap_places.data()};
            count_lines(gap_starts, gap_places.size(), length);
            nb::gil_scoped_release unlocked;
            Quartet largest = 0;
            for (Index e = 0, end = quartets.size(); e < end; ++e) largest = std::max(largest, m.quartets[e]);
            require(largest <= (n_quartet_values - 1) * quartet_unit, "a quartet is out of range");
            for (Index line = 0; line < lines; ++line) {
                require(m.multiples[line] <= largest_multiple, "a multiple is too large for 16-bit sums");
                const std::int64_t *first = m.gap_places + m.gap_starts[line], *end = m.gap_places + m.gap_starts[line + 1];
                require(first == end || (*first >= 0 && end[-1] < length && std::is_sorted(first, end)), "a place is out of range");
            }
            QuartetGram gram(m, checked(matrix, length, length));
            for (Index panel = 0; panel < Index(columns.size()); ++panel) {
                const Index column = columns.data()[panel];
                check_place(column, length);
                gram.add_panel(column);
            }
        },
        exact("quartets"), exact("multiples"), exact("units"), exact("gap_levels"), exact("gap_starts"), exact("gap_places"),
        exact("columns"), exact("matrix"));
}

}  // namespace pcakit
