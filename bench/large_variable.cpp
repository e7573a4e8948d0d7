// Makes a program one that has a large thread_local, which none of its threads uses.

#include <array>

[[gnu::used]] thread_local std::array<char, 64 << 10> largeVariable;
