// Cron expressions, and the times that they match.

#include <cstdlib>
#include <ctime>

#include "support/harness.hpp"
#include "utc_time.hpp"

namespace weft::test {
namespace {

Strings nextMatches(const Cron& cron, const std::string& after, int count) {
  Strings matches;
  for (auto time = utcTime(after); count > 0; --count) {
    time = cron.next(time);
    matches.push_back(utcText(time));
  }
  return matches;
}

Strings utcMatches(std::string_view expression, int count) {
  return nextMatches(Cron(expression, Cron::Zone::utc), "2027-01-01 00:00", count);  // A Friday.
}

// The rules are spelt out, since a machine may have no zone files.
void inZone(const char* rules, const std::function<void()>& body) {
  inFreshProcess([&] {
    setenv("TZ", rules, 1);
    body();
  });
}

// In 2027 it goes from 02:00 to 03:00 on 14 March at 07:00 UTC, and back from 02:00 to 01:00 on 7
// November at 06:00 UTC.
constexpr const char* newYork = "EST5EDT,M3.2.0,M11.1.0";

TEST(Cron, MatchesListsRangesAndSteps) {
  EXPECT_EQ(utcMatches("* * * * *", 2), (Strings{"2027-01-01 00:01", "2027-01-01 00:02"}));
  EXPECT_EQ(utcMatches("5,10-50/25 9 * * *", 4), (Strings{"2027-01-01 09:05", "2027-01-01 09:10",
                                                          "2027-01-01 09:35", "2027-01-02 09:05"}));
  EXPECT_EQ(utcMatches("0 0 31 * *", 2), (Strings{"2027-01-31 00:00", "2027-03-31 00:00"}));
  EXPECT_EQ(utcMatches("0 0 29 2 *", 2), (Strings{"2028-02-29 00:00", "2032-02-29 00:00"}));
  EXPECT_EQ(utcMatches("0 0 * * 7", 1), Strings{"2027-01-03 00:00"});
}

TEST(Cron, TakesEitherDayFieldUnlessOneIsAWildcard) {
  EXPECT_EQ(utcMatches("0 0 13 * 5", 3),
            (Strings{"2027-01-08 00:00", "2027-01-13 00:00", "2027-01-15 00:00"}));
  EXPECT_EQ(utcMatches("0 0 */2 * 5", 2), (Strings{"2027-01-15 00:00", "2027-01-29 00:00"}));
  EXPECT_EQ(utcMatches("0 0 31 2 1", 1), Strings{"2027-02-01 00:00"});
}

TEST(Cron, ReadsExpressionsAsPeopleWriteThem) {
  for (const auto& [written, plain] : std::vector<std::pair<const char*, const char*>>{
           {"  30\t9  * *   MON-Fri \r\n", "30 9 * * 1,2,3,4,5"},
           {"\xEF\xBB\xBF"
            "05\xC2\xA0"
            "09 * * *",
            "5 9 * * *"},
           {"0 0 1, 15 JANUARY,sept *", "0 0 1,15 1,9 *"},
           {"0 0 ? * tues,Thursday", "0 0 * * 2,4"},
           {"0 0 * * fri-mon", "0 0 * * 5,6,0,1"},
           {"0 0 * * mon-sun", "0 0 * * *"},
           {"0 0 * * 0-7", "0 0 * * *"},
           {"0 0 * * 6-7", "0 0 * * 0,6"},
           {"0 22-2/2 * nov-feb *", "0 0,2,22 * 1,2,11,12 *"},
           {"5/20 * * * *", "5,25,45 * * * *"},
           {"*/60 * * * *", "0 * * * *"},
           {"0 3 * * *\t# every night, at three", "0 3 * * *"},
           {"@hourly", "0 * * * *"},
           {" @Daily\n", "0 0 * * *"},
           {"@midnight", "0 0 * * *"},
           {"@weekly", "0 0 * * 0"},
           {"@monthly", "0 0 1 * *"},
           {"@yearly", "0 0 1 1 *"},
           {"@annually", "0 0 1 1 *"}}) {
    EXPECT_EQ(utcMatches(written, 200), utcMatches(plain, 200)) << written;
  }
}

TEST(Cron, ABadExpressionIsRefusedWithItsField) {
  for (const auto& [expression, cause] : std::vector<std::pair<const char*, const char*>>{
           {"60 * * * *", "the minute field, \"60\" is not a number from 0 to 59"},
           {"*/0 * * * *", "the minute field, the step \"0\""},
           {"*/90 * * * *", "the minute field, the step \"90\""},
           {"1,,2 * * * *", "the minute field, a value is missing"},
           {"-1 * * * *", "the minute field"},
           {"4294967297 * * * *", "the minute field"},
           {"0 24 * * *", "the hour field"},
           {"0 9am * * *", "the hour field"},
           {"0 1-2-3 * * *", "the hour field"},
           {"0 0 0 * *", "the day of month field"},
           {"0 0 L * *", "the day of month field"},
           {"0 0 30 feb *", "the day of month field, \"30\" never comes in the month \"feb\""},
           {"0 0 * 13 *", "the month field"},
           {"0 0 * ju *", "the month field"},
           {"0 0 * * 8", "the day of week field"},
           {"0 0 * * mon#2", "the day of week field"},
           {"CRON_TZ=Europe/Oslo 0 3 * * *", "cannot name a time zone"},
           {"", "needs 5 fields"},
           {"* * * *", "and has 4"},
           {"0 0 12 * * *", "none for seconds"},
           {"@reboot", "it is none of @yearly"}}) {
    EXPECT_TRUE(
        contains(messageOf<std::invalid_argument>([text = expression] { Cron{text}; }), cause));
  }
}

TEST(Cron, NextIsLaterThanItsArgumentUntilTheClockEnds) {
  using Time = std::chrono::system_clock::time_point;
  const Cron daily("@daily", Cron::Zone::utc);
  const Time midnight = utcTime("2027-05-05 00:00");
  EXPECT_EQ(daily.next(midnight - 1ns), midnight);
  EXPECT_EQ(daily.next(midnight), midnight + 24h);
  EXPECT_EQ(daily.next(Time::max()), Time::max());
  EXPECT_LT(daily.next(Time::min()), Time::min() + 24h);
}

TEST(Cron, AFixedTimeThatIsSkippedIsDueWhenTheGapEnds) {
  inZone(newYork, [] {
    EXPECT_EQ(nextMatches(Cron("15,45 2 * * *"), "2027-03-13 07:30", 3),
              (Strings{"2027-03-13 07:45", "2027-03-14 07:00", "2027-03-15 06:15"}));
    EXPECT_EQ(nextMatches(Cron("0 2,3 * * *"), "2027-03-14 06:59", 2),
              (Strings{"2027-03-14 07:00", "2027-03-15 06:00"}));
    EXPECT_EQ(nextMatches(Cron("30 * * * *"), "2027-03-14 06:00", 2),
              (Strings{"2027-03-14 06:30", "2027-03-14 07:30"}));
    EXPECT_EQ(nextMatches(Cron("30 2 * * *", Cron::Zone::utc), "2027-03-14 00:00", 1),
              Strings{"2027-03-14 02:30"});
  });
}

TEST(Cron, AFixedTimeThatIsRepeatedIsDueTheFirstTime) {
  inZone(newYork, [] {
    EXPECT_EQ(nextMatches(Cron("30 1 * * *"), "2027-11-07 00:00", 2),
              (Strings{"2027-11-07 05:30", "2027-11-08 06:30"}));
    EXPECT_EQ(nextMatches(Cron("30 1 * * *"), "2027-11-07 06:10", 1), Strings{"2027-11-08 06:30"});
    EXPECT_EQ(nextMatches(Cron("30 1 7 11 *"), "2027-01-01 00:00", 1), Strings{"2027-11-07 05:30"});
    EXPECT_EQ(nextMatches(Cron("0 2 * * *"), "2027-11-07 00:00", 1), Strings{"2027-11-07 07:00"});
    EXPECT_EQ(
        nextMatches(Cron("*/30 * * * *"), "2027-11-07 05:00", 4),
        (Strings{"2027-11-07 05:30", "2027-11-07 06:00", "2027-11-07 06:30", "2027-11-07 07:00"}));
  });
}

TEST(Cron, FollowsZonesThatChangeAtMidnightOrByHalfAnHour) {
  inZone("CST5CDT,M3.2.0/0,M11.1.0/1", [] {
    EXPECT_EQ(nextMatches(Cron("@daily"), "2027-03-13 12:00", 2),
              (Strings{"2027-03-14 05:00", "2027-03-15 04:00"}));
    setenv("TZ", "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0", 1);
    EXPECT_EQ(nextMatches(Cron("15 2 * * *"), "2027-10-02 00:00", 2),
              (Strings{"2027-10-02 15:30", "2027-10-03 15:15"}));
  });
}

TEST(Cron, ADailyJobRunsOnceADayThroughAYear) {
  inZone(newYork, [] {
    simulated([] {
      TestClock::setWallTime(utcTime("2027-01-01 05:00"));
      auto scheduler = newScheduledThreadPool(1);
      const auto skipped = scheduler.scheduleCron([] {}, Cron("30 2 * * *"));
      const auto repeated = scheduler.scheduleCron([] {}, Cron("30 1 * * *"));
      const auto hourly = scheduler.scheduleCron([] {}, Cron("30 * 7 11 *"));
      TestClock::advance(365 * 24h);
      EXPECT_EQ(skipped.stats().runs, 365U);
      EXPECT_EQ(repeated.stats().runs, 365U);
      EXPECT_EQ(hourly.stats().runs, 25U);
    });
  });
}

}  // namespace
}  // namespace weft::test
