cmake_minimum_required(VERSION 3.26...4.1)
project(gliofit LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)

file(GLOB KERNEL_SOURCES CONFIGURE_DEPENDS src/kernels/*.c)

# Without contraction every CPU gives the same bits. The other two only let loops vectorise.
add_compile_options(-O3 -ffp-contract=off -fno-math-errno -fno-trapping-math)
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wshadow)
# GCC would otherwise postpone a long unrolled sum and spill all its terms.
add_compile_options($<$<C_COMPILER_ID:GNU>:-fno-tree-ter>)

# The same sources, once per instruction set. vector_paths() in binding.c must test for these flags.
function(add_vector_path path)
  Python_add_library(_${path} MODULE USE_SABI 3.11 WITH_SOABI ${KERNEL_SOURCES})
  target_compile_definitions(_${path} PRIVATE MODULE_NAME="_${path}" MODULE_INIT=PyInit__${path})
  target_compile_options(_${path} PRIVATE ${ARGN})
  target_link_libraries(_${path} PRIVATE m)
  install(TARGETS _${path} DESTINATION gliofit/kernels)
endfunction()

add_vector_path(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(AVX2 -mavx2 -mbmi -mbmi2)
  add_vector_path(avx2 ${AVX2})
  add_vector_path(avx512 ${AVX2} -mavx512f -mavx512vl -mavx512bw -mavx512dq)
endif()

# For `gliofit init` and `gliofit demo`.
install(DIRECTORY configs jobs hpc DESTINATION gliofit/examples)
