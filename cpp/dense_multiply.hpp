// Which kernel takes a dense product, by its width and by how the block lies in memory.
#pragma once

#include "dense_narrow.hpp"
#include "dense_wide.hpp"

namespace pcakit {

/// Needs a place_stride or a line_stride of 1.
template <class T, class In>
void dense_multiply(const Dense<In>& m, const Product& p) {
    const bool along = m.place_stride == 1;
    const bool is_short = m.length < lanes<T>;
    // Short lines have so many sums to gather that a few vectors are enough.
    const bool wide = p.width > 8 || (p.vectors && m.length < 32 * p.width) || is_short;
    const bool has_both_halves = p.vectors && p.out;
    if (along && !is_short && (!wide || has_both_halves)) {
        if constexpr (std::is_same_v<T, In>) {
            const auto is_zero = [](double shift) { return shift == 0; };
            if (std::all_of(m.shift, m.shift + (m.by_line ? m.lines : m.length), is_zero))
                return DenseProduct<T, In, Shift::none>(m, p).run();
        }
        if (m.by_line) DenseProduct<T, In, Shift::by_line>(m, p).run();
        else DenseProduct<T, In, Shift::by_place>(m, p).run();
        return;
    }

    // Where memory holds M', its backward product is M's forward one and the reverse.
    const Index width = p.width, lines = m.lines, length = m.length;
    const Index n_ones = p.out || !wide ? length : 0;
    const Buffer<double> ones(n_ones);
    std::fill_n(ones.data(), n_ones, 1);
    if (p.vectors && wide && NarrowProduct<In>::suits(m, p)) {
        NarrowProduct<In>(m, p).run();
    } else if (p.vectors && wide) {
        if (along) WideProduct<T, In, true>::in_slabs(m, p);
        else WideProduct<T, In, false>::in_slabs(m, p);
    } else if (p.vectors) {
        const Buffer<double> vectors(length * width), product(width * lines);
        for (Index j = 0; j < length; ++j)
            for (Index c = 0; c < width; ++c) vectors[j * width + c] = p.vectors[c * length + j];
        dense_multiply<T>(m.turned(), {width, nullptr, vectors.data(), ones.data(), product.data()});
        for (Index i = 0; i < lines; ++i)
            for (Index c = 0; c < width; ++c)
                p.scores[i * width + c] = (p.scores[i * width + c] + product[c * lines + i]) * p.scale[i];
    }
    if (p.out) {
        const Buffer<double> weights(width * lines), product(length * width);
        for (Index i = 0; i < lines; ++i)
            for (Index c = 0; c < width; ++c) weights[c * lines + i] = p.scores[i * width + c] * p.scale[i];
        const Product turned = {width, weights.data(), product.data(), ones.data(), nullptr};
        if (along) WideProduct<T, In, false>::in_slabs(m.turned(), turned);
        else dense_multiply<T>(m.turned(), turned);
        for (Index from = 0; from < length; from += 64)
            for (Index c = 0; c < width; ++c)
                for (Index j = from; j < std::min(from + 64, length); ++j) p.out[c * length + j] += product[j * width + c];
    }
}

}  // namespace pcakit
