// Python's view of the kernels: check shapes and line starts, refuse hidden copies, release the GIL.
// src/pcakit/_kernels/twins.py documents each function and is its reference.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include <stdexcept>

#include "dense_gaps.hpp"
#include "dense_multiply.hpp"
#include "gram.hpp"
#include "packed_gram.hpp"
#include "packed_ld.hpp"
#include "packed_samples.hpp"
#include "sparse_gram.hpp"
#include "tridiagonal_form.hpp"
#include "tridiagonal_pairs.hpp"

#if defined(PCAKIT_AMX)
#include <sys/syscall.h>
#include <unistd.h>

#include "packed_amx.hpp"
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace nb = nanobind;
using namespace pcakit;

namespace {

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

void require(bool holds, const char* otherwise) {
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

[[maybe_unused]] Index count_lines(const Starts& starts, Index entries, Index length) {
    require(length >= 0, "a line's length cannot be negative");
    const std::int64_t *first = starts.data(), *last = first + starts.size();
    require(first != last && *first >= 0 && last[-1] <= entries && std::is_sorted(first, last),
            "line starts must ascend within the entries");
    return last - first - 1;
}

template <class In, class I>
Sparse<In, I> sparse(const Array1<const In>& values, const Array1<const I>& places, const Starts& starts,
                     Index length) {
    const Index lines = count_lines(starts, values.size(), length);
    return {values.data(), checked(places, values.size()), starts.data(), lines, length};
}

[[maybe_unused]] Product product(Index lines, Index length, const Array2<const double>& vectors,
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

GramSums gram_sums(Index lines, Index length, const Doubles& scale, const Doubles& coefficients,
                   const Array2<double>& gram, const Array1<double>& sums, const Array1<double>& squares) {
    return {checked(scale, lines), checked(coefficients, lines), checked(gram, length, length), checked(sums, length),
            checked(squares, length)};
}

auto exact(const char* name) { return nb::arg(name).noconvert(); }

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
            if (by_line) DenseProduct<float, Byte, true>(m, p).run();
            else DenseProduct<float, Byte, false>(m, p).run();
        },
        exact("values"), exact("shift"), exact("by_line"), exact("vectors").none(), exact("scores"), exact("scale"),
        exact("out").none());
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

using Bytes = Array2<const std::uint8_t>;
using Mask = Array1<const std::uint8_t>;

[[maybe_unused]] Packed packed(const Bytes& bytes, const Starts& rows, Index length) {
    require(length > 0 && Index(bytes.shape(1)) == (length - 1) / 4 + 1, "a row of bytes must hold one line");
    const auto inside = [&](std::int64_t row) { return 0 <= row && row < Index(bytes.shape(0)); };
    require(std::all_of(rows.data(), rows.data() + rows.size(), inside), "a row is out of range");
    return Packed{bytes.data(), rows.data(), Index(rows.size()), length};
}

[[maybe_unused]] void bind_packed(nb::module_& module) {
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

[[maybe_unused]] void bind_packed_gram(nb::module_& module) {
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
}

[[maybe_unused]] void bind_tridiagonal_pairs(nb::module_& module) {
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
            tridiagonal_vectors(t, values.data(), count, checked(vectors, count, t.size));
        },
        exact("diagonal"), exact("beside"), exact("values"), exact("vectors"));
}

/// The wider builds that this processor can run, widest first.
[[maybe_unused]] nb::list wider_instruction_sets() {
    nb::list names;
#if defined(__x86_64__)
    // By hand, since __builtin_cpu_supports needs a library that clang-cl does not link.
    const auto has = [](unsigned word, unsigned bits) { return (word & bits) == bits; };
    constexpr unsigned avx_state = 0x6, avx512_state = 0xe6, amx_tile_and_int8 = 3 << 24, avx_vnni = 1 << 4;
    unsigned eax, ebx, ecx, edx, saved;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has(ecx, bit_OSXSAVE | bit_AVX | bit_FMA)) return names;
    asm volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));  // the registers that the system saves
    if (!has(saved, avx_state)) return names;
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !has(ebx, bit_AVX2)) return names;
    if (has(saved, avx512_state) && has(ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW)) {
        const bool vnni = has(ecx, bit_AVX512VNNI);
        if (vnni && has(edx, amx_tile_and_int8)) names.append("amx");
        if (vnni) names.append("avx512vnni");
        names.append("avx512");
    }
    if (__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && has(eax, avx_vnni)) names.append("avxvnni");
    names.append("avx2");
#elif defined(__aarch64__) && defined(__APPLE__)
    names.append("dotprod");  // every Apple processor in a Mac has it
#elif defined(__aarch64__) && defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) names.append("dotprod");
#endif
    return names;
}

}  // namespace

// The extra level expands PCAKIT_MODULE before NB_MODULE pastes it into names.
#define PCAKIT_DEFINE_MODULE(name, variable) NB_MODULE(name, variable)

PCAKIT_DEFINE_MODULE(PCAKIT_MODULE, module) {
    bind_gram<float>(module);
    bind_gram<double>(module);
#if defined(PCAKIT_AMX)
    bind_packed(module);
    // Linux saves AMX's registers only for a process that asks: arch_prctl(ARCH_REQ_XCOMP_PERM, XTILEDATA).
    module.def("is_permitted", [] { return syscall(SYS_arch_prctl, 0x1023, 18) == 0; });
#elif !defined(PCAKIT_GRAM_ONLY)
    bind_dense<float>(module);
    bind_dense<double>(module);
    bind_bytes<std::uint8_t>(module);
    bind_bytes<std::int8_t>(module);
    bind_places<std::int32_t>(module);
    bind_places<std::int64_t>(module);
    bind_packed(module);
    bind_packed_gram(module);
    bind_tridiagonalise<float>(module);
    bind_tridiagonalise<double>(module);
    bind_tridiagonal_pairs(module);
    module.def("wider_instruction_sets", wider_instruction_sets);
#endif
}
