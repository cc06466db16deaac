# A project of its own, which uses an installed Salicon:
#
#   cmake -S examples/cmake -B build/project -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/project
cmake_minimum_required(VERSION 3.20)
project(TwoModels C CXX)
find_package(Salicon 0.1 REQUIRED)

option(MODELS_STATIC "Link the models into the programs" OFF)
if(MODELS_STATIC)
  set(kind STATIC)
endif()
set(SCALE_MODEL scale.onnx.txt CACHE STRING "The model that prepares the pixels")
salicon_add_model(scale ${SCALE_MODEL} ${kind} TARGET cpu OPTIONS --dim pixels=1..64)
salicon_add_model(digits ../digits/digits.onnx ${kind} TARGET cpu)

add_executable(from_c main.c)
target_link_libraries(from_c PRIVATE scale digits)

add_executable(from_cpp main.cpp)
target_link_libraries(from_cpp PRIVATE scale digits Salicon::cpp)
