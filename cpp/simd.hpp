// Vectors as wide as the instruction set being compiled for, and views of the caller's arrays.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <new>
#include <type_traits>
#include <utility>

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#elif defined(PCAKIT_DOTPROD)
#include <arm_neon.h>
#endif

#if defined(__AVX512VNNI__)
#define PCAKIT_VNNI ""
#elif defined(__AVXVNNI__)
#define PCAKIT_VNNI "%{vex%} "  // the same instructions, in the encoding that needs no AVX-512
#endif

#define PCAKIT_INLINE inline __attribute__((always_inline))
#define PCAKIT_UNROLL _Pragma("GCC unroll 16")
#define PCAKIT_ROLLED _Pragma("GCC unroll 1")  // GCC spills a tile that fills the registers if it sees two steps

namespace pcakit {

using Index = std::ptrdiff_t;
/// Two 16-bit or four 8-bit integers, from consecutive lines. One instruction multiplies them all, exactly.
using Lane = std::int32_t;

#if defined(__AVX512F__)
constexpr int vector_bytes = 64, registers = 32;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32, registers = 16;
#elif defined(__aarch64__)
constexpr int vector_bytes = 16, registers = 32;
#else
constexpr int vector_bytes = 16, registers = 16;
#endif

template <class T>
constexpr int lanes = vector_bytes / sizeof(T);

template <class T, int N>
struct VectorOf {
    typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N = lanes<T>>
using Vector = typename VectorOf<T, N>::type;

/// N bytes as 32-bit integers. GCC would take them one by one.
template <int N, class Byte>
PCAKIT_INLINE Vector<Lane, N> widened(const Byte* from) {
    Vector<Byte, N> raw;
    std::memcpy(&raw, from, sizeof raw);
#if defined(__AVX512F__)
    if constexpr (N == 16 && std::is_signed_v<Byte>) return Vector<Lane, N>(_mm512_maskz_cvtepi8_epi32(0xffff, __m128i(raw)));
    else if constexpr (N == 16) return Vector<Lane, N>(_mm512_maskz_cvtepu8_epi32(0xffff, __m128i(raw)));
#elif defined(__AVX2__)
    const auto* bytes = reinterpret_cast<const __m128i*>(from);
    if constexpr (N == 8 && std::is_signed_v<Byte>) return Vector<Lane, N>(_mm256_cvtepi8_epi32(_mm_loadl_epi64(bytes)));
    else if constexpr (N == 8) return Vector<Lane, N>(_mm256_cvtepu8_epi32(_mm_loadl_epi64(bytes)));
#endif
    return __builtin_convertvector(__builtin_convertvector(raw, Vector<std::int16_t, N>), Vector<Lane, N>);
}

/// N values from any address, converted to T.
template <class T, int N = lanes<T>, class In>
PCAKIT_INLINE Vector<T, N> load(const In* from) {
    Vector<In, N> raw;
    std::memcpy(&raw, from, sizeof raw);
    // GCC widens a vector in halves.
#if defined(__AVX512F__)
    if constexpr (std::is_same_v<In, float> && std::is_same_v<T, double> && N == 8) return _mm512_maskz_cvtps_pd(255, raw);
    if constexpr (std::is_same_v<In, std::int32_t> && std::is_same_v<T, double> && N == 8)
        return _mm512_maskz_cvtepi32_pd(255, __m256i(raw));
#elif defined(__AVX2__)
    if constexpr (std::is_same_v<In, float> && std::is_same_v<T, double> && N == 4) return _mm256_cvtps_pd(raw);
#endif
    if constexpr (sizeof(In) == 1 && std::is_same_v<T, float>) return __builtin_convertvector(widened<N>(from), Vector<T, N>);
    return __builtin_convertvector(raw, Vector<T, N>);
}

template <class T, class V>
PCAKIT_INLINE void store(T* to, V values) {
    std::memcpy(to, &values, sizeof values);
}

/// Keeps a vector in a register, or GCC may load it again for every use.
template <class V>
PCAKIT_INLINE V in_register(V values) {
#if defined(__x86_64__)
    asm("" : "+v"(values));
#endif
    return values;
}

template <class T, int N = lanes<T>>
PCAKIT_INLINE T sum_lanes(Vector<T, N> values) {
    if constexpr (N == 2) {
        return values[0] + values[1];
    } else {
        Vector<T, N / 2> halves[2];
        std::memcpy(halves, &values, sizeof values);
        return sum_lanes<T, N / 2>(halves[0] + halves[1]);
    }
}

#if defined(__AVX512F__)
/// Transposes 16 x 16 lanes. Each of four rounds interleaves the first eight rows with the last eight.
template <class T>
PCAKIT_INLINE void transpose(const T* from, Index stride, T* to) {
    constexpr int side = 16;
    const Vector<Lane> first = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    const Vector<Lane> second = first + 8;
    __m512i x[2][side];
    PCAKIT_UNROLL for (int r = 0; r < side; ++r) x[0][r] = _mm512_loadu_si512(from + r * stride);
    PCAKIT_UNROLL for (int round = 0; round < 4; ++round)
        PCAKIT_UNROLL for (int r = 0; r < side / 2; ++r) {
            const __m512i a = x[round % 2][r], b = x[round % 2][r + side / 2];
            x[1 - round % 2][2 * r] = _mm512_permutex2var_epi32(a, __m512i(first), b);
            x[1 - round % 2][2 * r + 1] = _mm512_permutex2var_epi32(a, __m512i(second), b);
        }
    PCAKIT_UNROLL for (int r = 0; r < side; ++r) store(to + r * side, x[0][r]);
}
#endif

constexpr Index round_up(Index value, Index step) { return (value + step - 1) / step * step; }

/// Zeroed scratch space that starts on a cache line.
template <class T>
class Buffer {
  public:
    explicit Buffer(Index size) : data_(static_cast<T*>(::operator new(bytes(size), alignment))) {
        std::fill_n(data_, size, T{});
    }
    ~Buffer() { ::operator delete(data_, alignment); }
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    T* data() const { return data_; }
    T& operator[](Index i) const { return data_[i]; }

  private:
    static std::size_t bytes(Index size) {
        const Index max_size = std::numeric_limits<Index>::max() / Index(sizeof(T));
        if (size < 0 || size > max_size) throw std::bad_alloc();  // the product would wrap round to a small number
        return size * sizeof(T);
    }

    static constexpr std::align_val_t alignment{64};
    T* data_;
};

/// Walks over evenly spaced runs of bytes, asking for one cache line at each call.
struct Prefetcher {
    const char* run = nullptr;
    Index runs = 0, stride = 0, bytes = 0;
    Index offset = 0;  // within the run

    PCAKIT_INLINE void next() {
        if (runs <= 0) return;
        __builtin_prefetch(run + offset, 0, 2);
        offset += 64;
        if (offset >= bytes && --runs > 0) {
            offset = 0;
            run += stride;
        }
    }
};

/// The values at these offsets, widened.
template <class In>
PCAKIT_INLINE Vector<double> load_at(const In* x, const Index* offsets) {
    constexpr int count = sizeof(Vector<double>) / sizeof(double);
    Vector<In, count> y;
    PCAKIT_UNROLL for (int h = 0; h < count; ++h) y[h] = x[offsets[h]];
    return load<double>(reinterpret_cast<const In*>(&y));
}

/// Cuts `width` vectors into bands of a cache line, or of half one at the end: visit(its size, first, count).
template <class T, class Visit>
void each_band(Index width, Visit visit) {
    constexpr int cache_line = 64 / sizeof(T);
    for (Index first = 0; first < width; first += cache_line) {
        const Index count = std::min<Index>(cache_line, width - first);
        if (count > cache_line / 2) visit(std::integral_constant<int, cache_line>{}, first, count);
        else visit(std::integral_constant<int, cache_line / 2>{}, first, count);
    }
}

/// One thin product with a matrix M of `lines` x `length`. Either half may be left out.
///   forward:   scores = (scores + M vectors') * scale
///   backward:  out += (scores * scale)' M
struct Product {
    Index width;
    const double* vectors;  // width x length, or null
    double* scores;         // lines x width
    const double* scale;    // lines
    double* out;            // width x length, or null
};

}  // namespace pcakit
