cmake_minimum_required(VERSION 3.18...3.31)
project(pcakit LANGUAGES NONE)

option(PCAKIT_SANITIZE "Build the kernels with AddressSanitizer and UBSan" OFF)

# The kernels need GCC's or Clang's vector extensions. Without them the package runs on the NumPy twins.
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
endif()
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" OR MSVC OR NOT Python_FOUND)
  message(WARNING "No GCC or Clang with Python headers: pcakit will use its slower NumPy kernels.")
  return()
endif()
find_package(nanobind CONFIG REQUIRED)

# One module for each instruction set, so that no wide instruction can leak into a narrower build.
function(add_kernels name)
  nanobind_add_module(${name} NOMINSIZE cpp/bindings.cpp)
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_compile_definitions(${name} PRIVATE PCAKIT_MODULE=${name})
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wno-psabi -ffp-contract=fast ${ARGN})
  if(PCAKIT_SANITIZE)
    target_compile_options(${name} PRIVATE -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(${name} PRIVATE -fsanitize=address,undefined)
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION pcakit/_kernels)
endfunction()

add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  add_kernels(avx2 -mavx2 -mfma)
  set(avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512vl -mavx512bw)
  add_kernels(avx512 ${avx512})
  add_kernels(avx512vnni ${avx512} -mavx512vnni -DPCAKIT_GRAM_ONLY)  # the other kernels would be the same
endif()
