#include <sys/file.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <fstream>

#include "stage.hpp"

namespace weft::test {
namespace {

char* volatile badPointer = reinterpret_cast<char*>(8);

void evict(int file, off_t from = 0) {
  checked(fdatasync(file));
  posix_fadvise(file, from, 0, POSIX_FADV_DONTNEED);
}

// What a descriptor is, apart from its number.
Ints describe(int descriptor) {
  if (descriptor < 0) return {};
  const Fd file(descriptor);
  struct stat status {};
  fstat(file, &status);
  return {fcntl(file, F_GETFL), fcntl(file, F_GETFD), static_cast<int>(status.st_mode),
          static_cast<int>(status.st_size)};
}

TEST(Conforms, Open) {
  conforms([](Stage& stage) {
    const Scratch scratch;
    const std::string path = scratch / "file";
    auto opened = [](const std::string& name, int flags) {
      return describe(open(name.c_str(), flags, 0640));
    };
    NOTE(opened(path, O_RDONLY));
    NOTE(opened(path, O_RDONLY));
    NOTE(opened(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC));
    NOTE(opened(path, O_RDWR | O_CREAT | O_EXCL));
    std::ofstream(path) << "text";
    for (const int flags : {O_RDONLY, O_RDONLY | O_NONBLOCK, O_WRONLY | O_APPEND | O_SYNC, O_PATH,
                            O_RDONLY | O_DIRECTORY, O_RDONLY | O_NOATIME, O_WRONLY | O_TRUNC}) {
      NOTE(opened(path, flags));
    }
    checked(symlink("file", (scratch / "link").c_str()));
    NOTE(opened(scratch / "link", O_RDONLY));
    NOTE(opened(scratch / "link", O_RDONLY | O_NOFOLLOW));
    NOTE(opened(path + "/below", O_RDONLY));
    NOTE(opened(scratch / "", O_WRONLY));
    NOTE(opened(scratch / "", O_RDWR | O_TMPFILE));
    NOTE(opened("", O_RDONLY));
    NOTE(opened(std::string(5000, 'x'), O_RDONLY));
    if (!sanitized) NOTE(open(badPointer, O_RDONLY));
    NOTE(describe(creat((scratch / "made").c_str(), 0600)));
    NOTE(describe(openat(Fd(open((scratch / "").c_str(), O_RDONLY)), "made", O_RDONLY)));
    NOTE(describe(openat(-1, "made", O_RDONLY)));

    // The monitor may have the lowest number for a moment.
    awaitState([&] {
      const int lowest = Fd(dup(STDERR_FILENO));
      return Fd(open(path.c_str(), O_RDONLY)) == lowest;
    });
  });
}

TEST(Conforms, Fopen) {
  conforms([](Stage& stage) {
    const Scratch scratch;
    const std::string path = scratch / "file";
    auto opened = [&](const char* mode) {
      FILE* stream = std::fopen(path.c_str(), mode);
      if (!stream) return Ints();
      Ints facts = describe(dup(fileno(stream)));
      facts.insert(facts.end(), {fcntl(fileno(stream), F_GETFD), static_cast<int>(ftell(stream)),
                                 std::fputc('x', stream), std::fclose(stream)});
      return facts;
    };
    for (const char* mode : {"r", "z", "", "wx", "wx", "a", "ab+", "r+e", "rb", "rm", "w+"}) {
      NOTE(opened(mode));
    }
  });
}

TEST(Conforms, OpeningAFifoWaitsForTheOtherEnd) {
  conforms([](Stage& stage) {
    const Scratch scratch;
    const std::string path = scratch / "fifo";
    mkfifo(path.c_str(), 0600);
    NOTE(open(path.c_str(), O_WRONLY | O_NONBLOCK));
    Fd early(open(path.c_str(), O_RDONLY | O_NONBLOCK));
    setNonBlocking(early, false);
    NOTE(take(early, 1));
    early.close();
    NOTE_WAITING(Fd(open(path.c_str(), O_WRONLY)), describe(open(path.c_str(), O_RDONLY)));
  });
}

TEST(Conforms, ReadsAndWritesOfFiles) {
  const std::string text = numbered(3'000'000);
  for (const bool inMemory : {false, true}) {
    conforms([&](Stage& stage) {
      const Scratch scratch;
      const Fd file(open(inMemory ? "/dev/shm" : (scratch / "").c_str(), O_RDWR | O_TMPFILE, 0600));
      std::string back(text.size() + 100, '-');
      NOTE(write(file, text.data(), text.size()));
      NOTE(pwrite(file, "0", 1, 0));
      NOTE(lseek(file, 0, SEEK_CUR));
      NOTE(std::pair(fsync(file), fdatasync(file)));
      NOTE(read(file, back.data(), 10));
      for (const off_t cachedUpTo : {0, 1 << 21, 1 << 22}) {
        evict(file, cachedUpTo);
        lseek(file, 0, SEEK_SET);
        NOTE(read(file, back.data(), back.size()));
        NOTE(std::pair(back.starts_with(text), lseek(file, 0, SEEK_CUR)));
        evict(file, cachedUpTo);
        const std::array pieces{iovec{back.data(), 5}, iovec{back.data() + 5, back.size() - 5}};
        NOTE(preadv(file, pieces.data(), 2, 10));
        NOTE(back.starts_with(std::string_view(text).substr(10)));
      }
      const std::array pieces{iovec{back.data(), 5}, iovec{back.data(), 7}};
      NOTE(writev(file, pieces.data(), 2));
      NOTE(pwritev(file, pieces.data(), 2, 4'000'000));
      NOTE(pwritev2(file, pieces.data(), 2, -1, RWF_APPEND));
      NOTE(lseek(file, 0, SEEK_CUR));
      NOTE(pread(file, back.data(), 10, 5'000'000));
      NOTE(pread(file, back.data(), 10, -1));
      NOTE(pread(file, badPointer, 10, 0));
      NOTE(write(file, badPointer, 10));
      NOTE(lseek(file, 0, SEEK_CUR));
    });
  }
}

TEST(Conforms, ModesOfFiles) {
  conforms([](Stage& stage) {
    const Scratch scratch;
    const std::string path = scratch / "file";
    const Fd appending(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK, 0600));
    const Fd reading(open(path.c_str(), O_RDONLY | O_NONBLOCK));
    alignas(4096) static std::array<char, 8192> block;
    NOTE(write(appending, block.data(), block.size()));
    NOTE(pwrite(appending, "x", 1, 0));
    NOTE(lseek(appending, 0, SEEK_CUR));
    evict(appending);
    NOTE(read(reading, block.data(), 100));
    NOTE(read(appending, block.data(), 1));
    NOTE(write(reading, "x", 1));
    NOTE(read(Fd(open(path.c_str(), O_PATH)), block.data(), 1));
    const Fd folder(open((scratch / "").c_str(), O_RDONLY));
    NOTE(read(folder, block.data(), 1));
    NOTE(fsync(folder));
    NOTE(fdatasync(-1));
    if (fcntl(reading, F_SETFL, O_DIRECT) != 0) return;
    NOTE(pread(reading, block.data(), block.size(), 4096));
  });
}

TEST(Conforms, FileLocks) {
  conforms([](Stage& stage) {
    const Scratch scratch;
    const Fd first(open((scratch / "").c_str(), O_RDONLY));
    const Fd second(open((scratch / "").c_str(), O_RDONLY));
    NOTE(flock(first, LOCK_EX));
    NOTE(flock(second, LOCK_SH | LOCK_NB));
    NOTE_WAITING(flock(first, LOCK_UN), flock(second, LOCK_SH));
    NOTE(flock(-1, LOCK_SH));
  });
}

}  // namespace
}  // namespace weft::test
