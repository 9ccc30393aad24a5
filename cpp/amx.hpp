// AMX: eight registers of 16 x 64 bytes, and an instruction that multiplies two of them, exactly, into a third.
#pragma once

#include "simd.hpp"

namespace pcakit::amx {

/// A register's rows, the lanes of four bytes in a row, and all its lanes.
constexpr Index side = 16, tile = side * side;

/// Gives this thread the registers while it lives. Released, they cost a context switch nothing.
class Registers {
  public:
    Registers() {
        alignas(64) static constexpr struct {
            std::uint8_t palette = 1, reserved[15] = {};
            std::uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
            std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
        } shapes;
        asm volatile("ldtilecfg %0" ::"m"(shapes));
    }
    ~Registers() { asm volatile("tilerelease"); }
    Registers(const Registers&) = delete;
};

// GCC's intrinsics do not tell it which memory they read, and so are not used.
template <int R, int... More>
PCAKIT_INLINE void clear() {
    asm volatile("tilezero %%tmm%c0" ::"i"(R));
    if constexpr (sizeof...(More) > 0) clear<More...>();
}

/// What is read only `Once` does not push the rest out of the nearest cache.
template <int R, bool Once = false>
PCAKIT_INLINE void read(const Lane* from, Index stride = side) {
    if constexpr (Once) asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2" ::"r"(from), "r"(stride), "i"(R) : "memory");
    else asm volatile("tileloadd (%0,%1,4), %%tmm%c2" ::"r"(from), "r"(stride), "i"(R) : "memory");
}

template <int R>
PCAKIT_INLINE void write(Lane* to) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)" ::"r"(to), "r"(side), "i"(R) : "memory");
}

/// Sum[i, j] += the products of the bytes within Left[i, k] and Right[k, j], over all k.
template <int Sum, int Left, bool LeftSigned, int Right, bool RightSigned>
PCAKIT_INLINE void add_product() {
#define PCAKIT_TDP(signs) asm volatile("tdpb" signs "d %%tmm%c0, %%tmm%c1, %%tmm%c2" ::"i"(Right), "i"(Left), "i"(Sum))
    if constexpr (LeftSigned && RightSigned) PCAKIT_TDP("ss");
    else if constexpr (LeftSigned) PCAKIT_TDP("su");
    else if constexpr (RightSigned) PCAKIT_TDP("us");
    else PCAKIT_TDP("uu");
#undef PCAKIT_TDP
}

}  // namespace pcakit::amx
