cmake_minimum_required(VERSION 3.25)
project(acquire LANGUAGES CXX)

find_package(ringsum 0.1 REQUIRED)
add_executable(acquire acquire.cpp)
target_link_libraries(acquire PRIVATE ringsum::ringsum)
