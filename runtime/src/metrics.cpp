#include <algorithm>
#include <locale>
#include <map>
#include <sstream>
#include <weft/load.hpp>

#include "admission.hpp"
#include "sched/src/scheduler.hpp"

namespace weft {
namespace {

double inSeconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>(time).count();
}

// One byte that is not UTF-8 would make Prometheus refuse the whole page.
std::string asLabelValue(std::string_view text) {
  const auto& utf8 =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  std::string label;
  while (!text.empty()) {
    std::mbstate_t state{};
    const auto* bytes = reinterpret_cast<const char8_t*>(text.data());
    const auto length = static_cast<std::size_t>(utf8.length(state, bytes, bytes + text.size(), 1));
    if (text[0] == '\\' || text[0] == '"' || text[0] == '\n') label += '\\';
    label += length == 0 ? "\uFFFD" : text[0] == '\n' ? "n" : text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return label;
}

class Page {
 public:
  explicit Page(const LoadSnapshot& load) {
    text_.imbue(std::locale::classic());
    text_.precision(15);
    for (const TenantLoad& tenant : load.tenants)
      byName_[asLabelValue(tenant.name)].push_back(&tenant);
  }

  template <class Value>
  void process(std::string_view name, std::string_view meaning, Value value) {
    describe(name, meaning);
    text_ << name << ' ' << value << '\n';
  }

  enum class Combined : bool { sum, greatest };

  template <class Figure>
  void tenants(std::string_view name, std::string_view meaning, Figure figure,
               Combined how = Combined::sum) {
    if (!byName_.empty()) describe(name, meaning);
    for (const auto& [label, namesakes] : byName_) {
      double value = 0;
      for (const TenantLoad* tenant : namesakes) {
        const auto own = static_cast<double>(figure(*tenant));
        value = how == Combined::sum ? value + own : std::max(value, own);
      }
      text_ << name << "{tenant=\"" << label << "\"} " << value << '\n';
    }
  }

  std::string finish() && { return std::move(text_).str(); }

 private:
  void describe(std::string_view name, std::string_view meaning) {
    text_ << "# HELP " << name << ' ' << meaning << "\n# TYPE " << name
          << (name.ends_with("_total") ? " counter\n" : " gauge\n");
  }

  std::map<std::string, std::vector<const TenantLoad*>> byName_;
  std::ostringstream text_;
};

}  // namespace

LoadSnapshot loadSnapshot() {
  detail::Scheduler::instance();
  return detail::Admission::instance().snapshot();
}

std::string metricsText() {
  const LoadSnapshot load = loadSnapshot();
  Page page(load);
  page.process("weft_tasks_running", "Tenants' tasks that hold a place.", load.running);
  page.process("weft_tasks_queued", "Tenants' tasks that wait for a place.", load.queued);
  page.process("weft_oldest_wait_seconds", "How long the oldest of those has waited.",
               inSeconds(load.oldestWait));
  page.process("weft_pressure",
               "How near the process is to refusing work, which it does from 1 on.", load.pressure);
  page.process("weft_overloaded", "1 while the process should be sent no more work.",
               load.overloaded);

  using T = const TenantLoad&;
  page.tenants("weft_tenant_weight", "Its share of the carriers.", [](T t) { return t.weight; });
  page.tenants("weft_tenant_tasks_running", "Its tasks that hold a place.",
               [](T t) { return t.tasks.running; });
  page.tenants("weft_tenant_tasks_queued", "Its tasks that wait for a place.",
               [](T t) { return t.tasks.queued; });
  page.tenants(
      "weft_tenant_oldest_wait_seconds", "How long the oldest of those has waited.",
      [](T t) { return inSeconds(t.oldestWait); }, Page::Combined::greatest);
  page.tenants("weft_tenant_cpu_seconds_total", "Its time on the carriers.",
               [](T t) { return inSeconds(t.cpu); });
  page.tenants("weft_tenant_tasks_completed_total", "Its tasks that gave a result.",
               [](T t) { return t.tasks.completed; });
  page.tenants("weft_tenant_tasks_failed_total", "Its tasks that threw.",
               [](T t) { return t.tasks.failed; });
  page.tenants("weft_tenant_tasks_cancelled_total", "Its tasks that a cancellation ended.",
               [](T t) { return t.tasks.cancelled; });
  page.tenants("weft_tenant_tasks_rejected_total", "Its tasks that were not accepted.",
               [](T t) { return t.tasks.rejected; });
  page.tenants("weft_tenant_tasks_over_quota_total",
               "Its tasks that outran a quota, however they ended.",
               [](T t) { return t.tasks.overQuota; });
  return std::move(page).finish();
}

}  // namespace weft
