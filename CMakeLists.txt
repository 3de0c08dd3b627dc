cmake_minimum_required(VERSION 3.18...3.30)
project(voxcli LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
find_package(Threads REQUIRED)

# The longest files come first, so that the cores finish together. Ninja would start more jobs than there are cores.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set_property(GLOBAL PROPERTY JOB_POOLS compile=${cores})
set(CMAKE_JOB_POOL_COMPILE compile)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # A tenth of the time goes into collecting the compiler's garbage, and into ordering instructions that the
  # processor reorders anyway.
  add_compile_options(--param=ggc-min-heapsize=400000)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    add_compile_options(-fno-schedule-insns2)
  endif()
  # Its loops are long, so their last few turns need no vectors of their own.
  set_source_files_properties(voxcli/csrc/avx512.cpp PROPERTIES COMPILE_OPTIONS --param=vect-epilogues-nomask=0)
endif()

# A library of their own, because nanobind optimises its module for size.
set(small_sources voxcli/csrc/batches.cpp voxcli/csrc/boxes.cpp voxcli/csrc/cell_index.cpp voxcli/csrc/dispatch.cpp
                  voxcli/csrc/neon.cpp voxcli/csrc/periods.cpp voxcli/csrc/running.cpp voxcli/csrc/statistics.cpp
                  voxcli/csrc/triangles.cpp voxcli/csrc/winding.cpp)
set(choosing_sources voxcli/csrc/layer.cpp voxcli/csrc/range_images.cpp)
add_library(kernels STATIC voxcli/csrc/avx2.cpp voxcli/csrc/portable.cpp voxcli/csrc/avx512.cpp ${small_sources} ${choosing_sources})
# Compiled as one file, since each would take longer to parse the standard headers than to compile.
set_source_files_properties(${small_sources} PROPERTIES UNITY_GROUP small)
set_target_properties(kernels PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_target_properties(kernels PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_include_directories(kernels PUBLIC voxcli/csrc)
target_link_libraries(kernels PUBLIC Threads::Threads)
# A fused multiply-add rounds once where the reference rounds twice.
if(MSVC)
  target_compile_options(kernels PRIVATE /fp:precise)
else()
  target_compile_options(kernels PRIVATE -ffp-contract=off -fno-math-errno -Wall -Wextra)
  # Without this, no loop that chooses between floats is vectorised. It changes no result.
  set_source_files_properties(${choosing_sources} PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
  # Users wait for this build. With -O3, the fallback for old processors would run a fifth faster, but compile
  # twice as long.
  set_source_files_properties(voxcli/csrc/portable.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
endif()

# For a processor that is only emulated, the tests build a program in the module's place.
if(VOXCLI_DRIVER)
  add_executable(driver ${VOXCLI_DRIVER})
  target_link_libraries(driver PRIVATE kernels)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_voxcli_kernels NB_DOMAIN voxcli
                    voxcli/csrc/binding.cpp voxcli/csrc/column_binding.cpp voxcli/csrc/map_binding.cpp
                    voxcli/csrc/range_image_binding.cpp voxcli/csrc/augmentation_binding.cpp voxcli/csrc/layer_binding.cpp
                    voxcli/csrc/triangle_binding.cpp)
# Each of these targets is compiled as one file, so that nanobind's headers are parsed twice and not 14 times.
set_target_properties(_voxcli_kernels nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# In the pool they would come last, and leave a core idle.
set_property(TARGET _voxcli_kernels nanobind-static PROPERTY JOB_POOL_COMPILE)
target_compile_options(nanobind-static PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:-O1>)
target_link_libraries(_voxcli_kernels PRIVATE kernels Python::NumPy)
# Beside the package, not in it: Python started in a checkout then still finds the installed kernels.
install(TARGETS _voxcli_kernels LIBRARY DESTINATION .)
