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

foreach(name brief calls confine copied coroutine corrupt counters crowd deep everything faults
        fibers handler inlined known launch leaderless lifetime lives moved near raises reads
        sockets spawns split storm swap thread_root threads titled waits)
  sampled(${name} ${name}.c)
endforeach()
sampled(spans spans.c FLAGS -I${PROJECT_SOURCE_DIR}/include)
sampled(blocks blocks.c FLAGS -fno-builtin)
sampled(blocks_static blocks.c FLAGS -fno-builtin LINK -static)
sampled(twin_a twin.c FLAGS -DTWIN=a -DROOM=200)
sampled(twin_b twin.c FLAGS -DTWIN=b -DROOM=600)
sampled(twin-a twin.c LIBRARY FLAGS -DTWIN=a -DROOM=200)
sampled(twin-b twin.c LIBRARY FLAGS -DTWIN=b -DROOM=600)
sampled(last_call last_call.c FLAGS -falign-functions=1)
sampled(odd_frames odd_frames.c FLAGS -fno-stack-clash-protection)
sampled(worker worker.c LINK PkgConfig::STACKRING_URING)
if(STACKRING_BPF_ARCH STREQUAL x86)
  enable_language(ASM)
  sampled(generated generated.c)
  sampled(reused reused.c)
  sampled(by_hand "by_hand.c;by_hand.S" LINK -rdynamic)
endif()

# Only so that the linter knows them: the tests build these with every compiler and linker.
if(NOT CMAKE_CROSSCOMPILING)
  enable_language(CXX)
  sampled(medley medley.c)
  sampled(primitives locks/primitives.c)
  add_executable(standard locks/standard.cc)
  target_compile_features(standard PRIVATE cxx_std_20)
  set_target_properties(standard PROPERTIES EXCLUDE_FROM_ALL ON)
  add_executable(news news.cc)
  target_compile_options(news PRIVATE -std=gnu++17)
  add_executable(throws throws.cc)
  add_executable(throwing throwing.cc)
  add_library(patterns OBJECT EXCLUDE_FROM_ALL patterns.c)
  add_library(contexts OBJECT EXCLUDE_FROM_ALL contexts.cc)
endif()

# The guests run this one too, so it is built for their architecture.
find_program(STACKRING_GO go)
if(STACKRING_GO)
  string(REPLACE x86 amd64 go_arch ${STACKRING_BPF_ARCH})
  add_custom_command(
    OUTPUT growing
    COMMAND ${CMAKE_COMMAND} -E env GOARCH=${go_arch} CGO_ENABLED=0 GOTOOLCHAIN=local ${STACKRING_GO}
            build -buildvcs=false -ldflags=-s -o ${CMAKE_CURRENT_BINARY_DIR}/growing
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/growing
    DEPENDS growing/main.go)
  add_custom_target(go_programs ALL DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/growing)
endif()
