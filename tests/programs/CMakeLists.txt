# The programs that the tests sample. Each says in its first lines what its true stack is.
if(STACKRING_BPF_ARCH STREQUAL arm64)
  add_compile_options(-mbranch-protection=standard)
endif()

function(sampled target source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "LIBRARY" "" "FLAGS;LINK")
  if(arg_LIBRARY)
    add_library(${target} MODULE ${source})
  else()
    add_executable(${target} ${source})
  endif()
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  target_compile_options(${target} PRIVATE ${STACKRING_WARNINGS} -O2 -fomit-frame-pointer
                         ${arg_FLAGS})
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} ${arg_LINK})
endfunction()

foreach(name brief calls confine coroutine corrupt crowd deep handler launch lifetime moved
        odd_frames reads spawns split swap thread_root threads)
  sampled(${name} ${name}.c)
endforeach()
sampled(twin_a twin.c FLAGS -DTWIN=a -DROOM=200)
sampled(twin_b twin.c FLAGS -DTWIN=b -DROOM=600)
sampled(twin-a twin.c LIBRARY FLAGS -DTWIN=a -DROOM=200)
sampled(twin-b twin.c LIBRARY FLAGS -DTWIN=b -DROOM=600)
sampled(last_call last_call.c FLAGS -falign-functions=1 $<$<C_COMPILER_ID:GNU>:-fno-toplevel-reorder>)
sampled(worker worker.c LINK PkgConfig::LIBURING)
if(STACKRING_BPF_ARCH STREQUAL x86)
  enable_language(ASM)
  sampled(by_hand "by_hand.c;by_hand.S" LINK -rdynamic)
endif()

# Only so that the linter knows them: the tests build these with every compiler and linker.
if(NOT CMAKE_CROSSCOMPILING)
  enable_language(CXX)
  sampled(medley medley.c)
  add_executable(throws throws.cc)
endif()
