// Python's view of the kernels: check shapes and line starts, refuse hidden copies, release the GIL.
// src/pcakit/_kernels/twins/ documents each function and is its reference.
#include "bind_dense.hpp"
#include "bind_eigen.hpp"
#include "bind_packed.hpp"
#include "bind_sparse.hpp"

#if defined(PCAKIT_AMX)
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

using namespace pcakit;

namespace {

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
    bind_glance<float>(module);
    bind_glance<double>(module);
    bind_bytes<std::uint8_t>(module);
    bind_bytes<std::int8_t>(module);
    bind_places<std::int32_t>(module);
    bind_places<std::int64_t>(module);
    bind_packed(module);
    bind_packed_gram(module);
    bind_tridiagonalise<float>(module);
    bind_tridiagonalise<double>(module);
    bind_tridiagonal_pairs(module);
    bind_small_eigen(module);
    bind_finishing(module);
    module.def("wider_instruction_sets", wider_instruction_sets);
#endif
}
