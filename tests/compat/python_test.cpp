#include <Python.h>

#include <fstream>

#include "both_kinds.hpp"

namespace weft::test {
namespace {

class Python : public OnBothKinds {
 protected:
  static void SetUpTestSuite() {
    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    config.site_import = config.write_bytecode = 0;
    // Or it would take the standard library of whichever python3 is on the PATH.
    PyConfig_SetBytesString(&config, &config.home, PYTHON_HOME);
    const PyStatus status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    if (PyStatus_Exception(status)) Py_ExitStatusException(status);
    mainState = PyEval_SaveThread();
  }

  static void TearDownTestSuite() {
    PyEval_RestoreThread(mainState);
    EXPECT_EQ(Py_FinalizeEx(), 0);
  }

  void SetUp() override {
    ASSERT_TRUE(
        execute("import sys, threading, time\nthread_count = " + std::to_string(threadCount) +
                "\nmeeting = threading.Barrier(thread_count)"));
  }

  // Runs the code in __main__. An exception's traceback goes to stderr.
  static bool execute(const std::string& code) {
    const PyGILState_STATE before = PyGILState_Ensure();
    const int result = PyRun_SimpleString(code.c_str());
    PyGILState_Release(before);
    return result == 0;
  }

  // The code defines work(index), which each thread calls, and check(), which is called after them.
  static void runScript(const std::string& code) {
    ASSERT_TRUE(execute(code));
    onThreads(threadCount,
              [](int index) { EXPECT_TRUE(execute("work(" + std::to_string(index) + ")")); });
    EXPECT_TRUE(execute("check()"));
  }

 private:
  static inline PyThreadState* mainState = nullptr;
};
RUN_ON_BOTH_KINDS(Python);

TEST_P(Python, RLockExcludesOthersAndAdmitsItsOwner) {
  runScript(R"(
lock = threading.RLock()
count = 0

def work(index):
    global count
    meeting.wait()
    for _ in range(3):
        with lock:
            before = count
            time.sleep(0.0002)
            with lock:
                count = before + 1

def check():
    assert count == 3 * thread_count, count
)");
}

TEST_P(Python, AModuleThatBlocksIsImportedOnceAndSeenWhole) {
  const ScratchFolder folder;
  std::ofstream(folder.path() + "/slow_module.py") << R"(
import __main__, time
__main__.runs += 1
time.sleep(0.01)
import json
answer = json.loads("42")
)";
  ASSERT_TRUE(execute("sys.path.append('" + folder.path() + "')"));
  runScript(R"(
runs = 0

def work(index):
    meeting.wait()
    import slow_module
    assert slow_module.answer == 42

def check():
    del sys.modules["slow_module"], sys.path[-1]
    assert runs == 1, runs
)");
}

TEST_P(Python, LocalsAndIdentifiersBelongToTheirThread) {
  runScript(R"(
local = threading.local()
seen = {}

def work(index):
    fresh = not hasattr(local, "index")
    local.index = index
    identifier = threading.get_ident()
    meeting.wait()
    seen[identifier] = (fresh, local.index == index, threading.get_ident() == identifier)

def check():
    assert list(seen.values()) == [(True, True, True)] * thread_count, seen
)");
}

}  // namespace
}  // namespace weft::test
