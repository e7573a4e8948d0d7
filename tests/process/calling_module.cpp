// A library whose initialiser calls the program that loads it.

extern "C" void whileInitialising();

namespace {

[[gnu::constructor]] void callTheProgram() { whileInitialising(); }

}  // namespace
