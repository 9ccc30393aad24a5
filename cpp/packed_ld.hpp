// Pruning for linkage disequilibrium, by counting bits in planes of the calls.
#pragma once

#include <array>
#include <vector>

#include "packed.hpp"

namespace pcakit {

/// A call is x = -1, 0 or 1. Each plane has a bit for every sample, in an order that is the same for all lines.
struct Planes {
    Index line, n_called, sum, squares;
    std::vector<Word> called, nonzero, positive;
};

/// Adds up the bits of words, a vector at a time where that is quicker.
class BitCount {
  public:
#if defined(__AVX2__)
    using Bits = Vector<Word, 4>;
    static constexpr int width = 4;
    PCAKIT_INLINE void add(Bits bits) {
        const __m256i table = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
        constexpr Word nibbles = 0x0f0f0f0f0f0f0f0f;
        bytes_ += Bits(_mm256_shuffle_epi8(table, __m256i(bits & nibbles))) +
                  Bits(_mm256_shuffle_epi8(table, __m256i(bits >> 4 & nibbles)));
    }
    Index total() const { return sum_lanes<Word, 4>(Bits(_mm256_sad_epu8(__m256i(bytes_), _mm256_setzero_si256()))); }
#else
    using Bits = Vector<Word, 2>;
    static constexpr int width = 2;
    PCAKIT_INLINE void add(Bits bits) {
        bits -= bits >> 1 & low_bits;
        bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
        bytes_ += (bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f;
    }
    Index total() const {
        const Bits pairs = (bytes_ & 0x00ff00ff00ff00ff) + (bytes_ >> 8 & 0x00ff00ff00ff00ff);
        return (pairs[0] + pairs[1]) * 0x0001000100010001 >> 48;
    }
#endif
    static constexpr Index max_words = 31 * width;  // a byte gains at most 8 a step, and holds 255

  private:
    Bits bytes_ = {};
};

/// Keeps each line that varies, unless its r^2 with a line that was kept within its window is above the limit.
class Pruner {
    static constexpr int W = BitCount::width;

  public:
    /// Only the places whose two bits are set in `mask` count.
    Pruner(const Packed& m, const std::uint8_t* mask)
        : m_(m), words_(round_up((m.words() + 1) / 2, W)), mask_(words_) {
        for (Index w = 0; w < words_; ++w) mask_[w] = plane(m.word(mask, 2 * w), m.word(mask, 2 * w + 1));
        n_places_ = count<1>([&](Index w, auto& bits) { bits[0].add(at(mask_, w)); })[0];
    }

    /// Line i's window begins at line firsts[i]. Those ascend.
    void run(const std::int64_t* firsts, double limit, std::uint8_t* kept) {
        std::vector<Planes> window;  // the latest first, since it is the likeliest to be linked
        Planes candidate;
        for (Index i = 0; i < m_.lines; ++i) {
            while (!window.empty() && window.back().line < firsts[i]) {
                candidate = std::move(window.back());  // for its memory
                window.pop_back();
            }
            take(i, candidate);
            const auto is_linked = [&](const Planes& other) { return exceeds(candidate, other, limit); };
            const bool varies = candidate.n_called * candidate.squares > candidate.sum * candidate.sum;
            kept[i] = varies && std::none_of(window.begin(), window.end(), is_linked);
            if (kept[i]) window.insert(window.begin(), std::move(candidate));
        }
    }

  private:
    static Word plane(Word first, Word second) { return (first & low_bits) | (second & low_bits) << 1; }
    static PCAKIT_INLINE BitCount::Bits at(const std::vector<Word>& words, Index w) { return load<Word, W>(&words[w]); }

    template <int N, class Step>
    PCAKIT_INLINE std::array<Index, N> count(Step step) const {
        std::array<Index, N> totals = {};
        for (Index w = 0; w < words_;) {
            BitCount bits[N];
            for (const Index stop = std::min(w + BitCount::max_words, words_); w < stop; w += W) step(w, bits);
            for (int n = 0; n < N; ++n) totals[n] += bits[n].total();
        }
        return totals;
    }

    void take(Index i, Planes& to) const {
        to.called.resize(words_);
        to.nonzero.resize(words_);
        to.positive.resize(words_);
        const std::uint8_t* line = m_.line(i);
        for (Index w = 0; w < words_; ++w) {
            const Word first = m_.word(line, 2 * w), second = m_.word(line, 2 * w + 1);
            const Word low = plane(first, second), high = plane(first >> 1, second >> 1);
            const Word mask = mask_[w];
            to.called[w] = (high | ~low) & mask;
            to.nonzero[w] = ~(high ^ low) & mask;
            to.positive[w] = high & low & mask;
        }
        const auto [called, nonzero, positive] = count<3>([&](Index w, auto& bits) {
            bits[0].add(at(to.called, w));
            bits[1].add(at(to.nonzero, w));
            bits[2].add(at(to.positive, w));
        });
        to.line = i;
        to.n_called = called;
        to.sum = 2 * positive - nonzero;
        to.squares = nonzero;
    }

    /// Whether r^2 is above the limit, over the samples that are called in both.
    bool exceeds(const Planes& a, const Planes& b, double limit) const {
        const auto [both, opposite] = count<2>([&](Index w, auto& bits) {
            const auto nonzero = at(a.nonzero, w) & at(b.nonzero, w);
            bits[0].add(nonzero);
            bits[1].add(nonzero & (at(a.positive, w) ^ at(b.positive, w)));
        });
        const auto [sum_a, squares_a] = where_called(a, b);
        const auto [sum_b, squares_b] = where_called(b, a);
        Index n = std::min(a.n_called, b.n_called);
        if (std::max(a.n_called, b.n_called) < n_places_)
            n = count<1>([&](Index w, auto& bits) { bits[0].add(at(a.called, w) & at(b.called, w)); })[0];
        const double covariance = double(n * (both - 2 * opposite) - sum_a * sum_b);
        return covariance * covariance > limit * double(n * squares_a - sum_a * sum_a) * double(n * squares_b - sum_b * sum_b);
    }

    /// The sum and squares of a's calls where b is called too.
    PCAKIT_INLINE std::array<Index, 2> where_called(const Planes& a, const Planes& b) const {
        if (b.n_called == n_places_) return {a.sum, a.squares};
        const auto [nonzero, positive] = count<2>([&](Index w, auto& bits) {
            const auto called = at(b.called, w);
            bits[0].add(at(a.nonzero, w) & called);
            bits[1].add(at(a.positive, w) & called);
        });
        return {2 * positive - nonzero, nonzero};
    }

    const Packed m_;
    const Index words_;
    std::vector<Word> mask_;
    Index n_places_;
};

}  // namespace pcakit
