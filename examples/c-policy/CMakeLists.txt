cmake_minimum_required(VERSION 3.16)
project(balance LANGUAGES C)

find_package(rollq REQUIRED)
add_executable(balance balance.c)
target_link_libraries(balance PRIVATE rollq::policy m)
