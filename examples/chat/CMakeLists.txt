# The chat program, which uses an installed Salicon, and the libraries in the wheels of
# onnxruntime-genai and onnxruntime. Those are looked for in the first Python on PATH.
cmake_minimum_required(VERSION 3.20)
set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build")
project(Chat CXX)
find_package(Salicon 0.1 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Python REQUIRED)

find_library(GENAI onnxruntime-genai HINTS ${Python_SITEARCH}/onnxruntime_genai)
file(GLOB onnxruntime ${Python_SITEARCH}/onnxruntime/capi/libonnxruntime.so.*)
if(NOT GENAI OR NOT onnxruntime)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no onnxruntime-genai\n"
    "  try: pip install onnxruntime-genai==0.18.0")
endif()

add_executable(chat chat.cpp)
target_link_libraries(chat PRIVATE
  Salicon::cpp CLI11::CLI11 nlohmann_json::nlohmann_json ${GENAI} ${CMAKE_DL_LIBS})

# The tokenizer's library opens onnxruntime by a name that the wheel lacks. An RPATH, unlike a
# RUNPATH, also serves that search.
file(CREATE_LINK ${onnxruntime} ${PROJECT_BINARY_DIR}/libonnxruntime.so SYMBOLIC)
set_target_properties(chat PROPERTIES BUILD_RPATH ${PROJECT_BINARY_DIR})
target_link_options(chat PRIVATE LINKER:--disable-new-dtags)
