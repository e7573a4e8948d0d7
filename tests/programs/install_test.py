"""The installed headers, packages and programs of the docs."""

import re

import installed
import servers
from installed import SOURCE, output_of
from service import Service

USER_PROGRAM = SOURCE / "tests/programs/user_program.cpp"


class Install(installed.Installed):
    def assert_runs_cleanly(self, program):
        for result in self.run_in_both_modes(program):
            self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "52\n", ""))

    def assert_greets_until_stopped(self, program):
        with Service(program, env=self.environment) as service:
            self.assertEqual(output_of("curl", "-fsS", "--noproxy", "*", service.url + "/hello/A%20B"), "Hello, A B")
            service.process.terminate()
            self.assertEqual((service.process.wait(), service.log()), (0, ""))

    def test_the_readme_program_runs_as_written(self):
        hello = SOURCE / "samples/hello/main.cpp"
        self.assertIn(hello.read_text(), (SOURCE / "README.md").read_text())
        result = self.run_program(self.build(hello, "weft"))
        self.assertEqual(result.returncode, 0)
        # The third run is due only a second before the end, so a crowded machine may miss it.
        self.assertRegex(result.stdout, r"\AMyWorker\n42\n(checking nodes\n){2,4}\Z")

    def test_the_programs_in_the_docs_build_and_run(self):
        programs = [code for page in sorted(SOURCE.glob("docs/*.md"))
                    for code in re.findall(r"```cpp\n(.*?)```", page.read_text(), re.DOTALL)]
        self.assertTrue(programs)
        servers.make_certificate(self.root)
        packages = "weft weft-http weft-inspect"
        # Parsing this header is a large part of the work.
        header = self.root / "precompiled.hpp"
        header.write_text("#include <weft/weft.hpp>\n")
        output_of("c++", "-std=c++20", header, "-o", f"{header}.gch", *self.flags(packages, "--cflags"))
        for code in programs:
            source = self.root / "from_docs.cpp"
            source.write_text(code.replace('"127.0.0.1:8080"', '"127.0.0.1:0"'))
            program = self.build(source, packages, *["-include", header] * (header.read_text() in code))
            if "http::serve(" in code:
                self.assert_greets_until_stopped(program)
                continue
            for result in self.run_in_both_modes(program, cwd=self.root):
                self.assertEqual((result.returncode, result.stderr), (0, ""), code)

    def test_the_header_shows_nothing_of_boost_or_liburing(self):
        included = output_of("c++", "-std=c++20", "-M", USER_PROGRAM, *self.flags("weft", "--cflags"))
        self.assertIn("weft/tcp_stream.hpp", included)
        self.assertNotRegex(included, "boost/|uring|openssl")
        included = output_of("c++", "-std=c++20", "-M", SOURCE / "bench/http_server.cpp", *self.flags("weft-http", "--cflags"))
        self.assertIn("weft/http/server.hpp", included)
        self.assertNotRegex(included, "boost/|nlohmann|openssl")

    def test_links_in_the_docs_lead_somewhere_and_the_reference_has_every_header(self):
        for page in [*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")]:
            for path, anchor in re.findall(r"\]\((?!https)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
                target = page.parent / path if path else page
                self.assertTrue(target.exists(), f"{page.name}: {path}")
                if anchor:
                    headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
                    self.assertIn(anchor, [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], page.name)
        reference = (SOURCE / "docs/reference.md").read_text()
        self.assertEqual([header.name for header in SOURCE.glob("*/include/weft/*.hpp") if header.name not in reference], [])

    def test_cmake_finds_only_the_versions_and_components_that_are_there(self):
        for request, found in [("0.3 COMPONENTS tls http", True), ("COMPONENTS nonsense", False), ("OPTIONAL_COMPONENTS nonsense", True),
                               ("0.2", False), ("0.2...0.4", True), ("0.2...<0.3", False)]:
            (self.root / "CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.19)\nproject(user CXX)\n"
                                                      f"find_package(weft {request})\nmessage(found=${{weft_FOUND}})\n")
            result = self.run_program("cmake", "-S", self.root, "-B", self.root / "cmake-build", f"-Dweft_DIR={self.libraries}/cmake/weft")
            self.assertRegex(result.stderr, "found=1" if found else "found=(0|FALSE)", request)

    def test_an_older_standard_is_named_and_nothing_else(self):
        result = self.run_program("c++", "-std=c++17", "-fsyntax-only", SOURCE / "samples/hello/main.cpp", *self.flags("weft", "--cflags"))
        self.assertEqual({"needs C++20" in line for line in result.stderr.splitlines() if "error:" in line}, {True})

    def test_both_packages_ask_for_stack_probes(self):
        for package in ["weft", "weft-core"]:
            self.assertIn("-fstack-clash-protection", self.flags(package, "--cflags"))

    def check_asan(self, compiler):
        program = self.build(USER_PROGRAM, "weft", "-g", "-fsanitize=address", compiler=compiler)
        self.assert_runs_cleanly(program)
        self.assertRegex(self.run_program(program, "overrun").stderr,
                         r"(?s)stack-buffer-overflow.*overrunAfterAWait")
        self.assertRegex(self.run_program(program, "freed").stderr,
                         r"(?s)heap-use-after-free.*readWhatAThreadsEndHasFreed")

    def check_tsan(self, compiler):
        program = self.build(USER_PROGRAM, "weft", "-g", "-fsanitize=thread", compiler=compiler)
        for _ in range(10):
            self.assert_runs_cleanly(program)
        self.assertRegex(self.run_program(program, "race").stderr, "data race")

    def test_asan_reports_nothing_false_and_catches_bugs(self):
        self.check_asan("c++")

    def test_tsan_reports_nothing_false_and_catches_a_bug(self):
        self.check_tsan("c++")

    # Clang links a sanitizer, with its malloc and its thread-local variables, into the program.
    def test_clangs_asan_does_too(self):
        self.check_asan("clang++-19")

    def test_clangs_tsan_does_too(self):
        self.check_tsan("clang++-19")
