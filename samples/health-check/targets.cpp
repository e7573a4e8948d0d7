#include "targets.hpp"

#include <sys/resource.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <weft/runtime_stats.hpp>

namespace health {
namespace {

constexpr std::size_t largestFile = std::size_t{8} << 20;
constexpr std::size_t mostComplaints = 20;
constexpr std::size_t longestQuote = 80;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

// Shows bytes that a terminal would hide or obey.
std::string inQuotes(std::string_view text) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string shown = "\"";
  for (const unsigned char byte : text.substr(0, longestQuote)) {
    const bool plain = byte >= ' ' && byte <= '~';
    shown += plain ? std::string(1, static_cast<char>(byte))
                   : std::string{'\\', 'x', hex[byte / 16], hex[byte % 16]};
  }
  return shown + (text.size() > longestQuote ? "...\"" : "\"");
}

// `path` is for messages.
std::string contentsOf(FILE* file, const std::string& path) {
  std::string text(largestFile + 1, '\0');
  if (file) text.resize(std::fread(text.data(), 1, text.size(), file));
  if (!file || std::ferror(file)) {
    throw BadInput(path + ": " + std::generic_category().message(errno));
  }
  if (text.size() > largestFile) throw BadInput(path + ": a file of targets has at most 8 MiB");
  if (text.find('\0') != std::string::npos)
    throw BadInput(path + ": not UTF-8 text; save it as UTF-8");
  return text;
}

class TargetList {
 public:
  void add(std::string_view text, const std::string& place) try {
    targets_.push_back(Target::parse(text));
  } catch (const std::invalid_argument& flaw) {
    complain(place + ": bad target " + inQuotes(text) + ": " + flaw.what());
  }

  void addFile(const std::string& path) {
    if (path == "-") return addLines(stdin, "standard input");
    const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "r"), std::fclose);
    addLines(file.get(), path);
  }

  void addLines(FILE* file, const std::string& path) {
    const std::string contents = contentsOf(file, path);
    std::string_view rest = contents;
    if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
    bool any = false;
    for (int number = 1; !rest.empty(); ++number) {
      const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
      rest.remove_prefix(line.size());
      rest.remove_prefix(std::min<std::size_t>(rest.starts_with("\r\n") ? 2 : 1, rest.size()));
      const std::string_view target = trimmed(line.substr(0, line.find('#')));
      if (target.empty()) continue;
      add(target, path + ", line " + std::to_string(number));
      any = true;
    }
    if (!any) complain(path + ": it has no targets");
  }

  std::vector<Target> finish() && {
    if (complaintCount_ > 0) throw BadInput(complaints_);
    return std::move(targets_);
  }

 private:
  void complain(const std::string& complaint) {
    if (++complaintCount_ > mostComplaints) throw BadInput(complaints_ + "\nand there are more");
    complaints_ += (complaints_.empty() ? "" : "\n") + complaint;
  }

  std::vector<Target> targets_;
  std::string complaints_;
  std::size_t complaintCount_ = 0;
};

}  // namespace

std::vector<Target> readTargets(const Options& options) {
  TargetList list;
  for (std::size_t i = 0; i < options.targets.size(); ++i) {
    list.add(trimmed(options.targets[i]),
             "target " + std::to_string(i + 1) + " of the command line");
  }
  for (const std::string& path : options.files) list.addFile(path);
  return std::move(list).finish();
}

void reserveDescriptors(std::size_t targets) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  // Weft has four for each carrier. The rest are for the standard streams and the resolver.
  const std::size_t needed = targets + 4 * weft::runtimeStats().carriers + 32;
  if (needed > limit.rlim_max) {
    throw BadInput(std::to_string(targets) + " targets need " + std::to_string(needed) +
                   " open files, and the limit is " + std::to_string(limit.rlim_max) +
                   "; raise it (ulimit -n) or split the list");
  }
}

}  // namespace health
