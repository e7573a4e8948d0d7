/* idle_carriers.hpp: a busy carrier is alone in its group, and queues two fibers. Two others, each
 * alone in its own, search and go to sleep. A fiber holds whoever takes it for ever, so each must
 * be taken by a different one, who hears of it only through the call for help.
 *
 * BREAKS NO_CALLERS_WAKE     making the call wakes nobody
 * BREAKS NO_WITHDRAWAL       a call stays when the work has gone, so the next push is silent
 * BREAKS NO_SECOND_LOOK      whoever withdraws the call does not look at the group again
 * BREAKS NO_FINDERS_WAKE     a searcher that has found a fiber leaves a standing call to nobody
 */
byte queued, running;
bool call;
short sleeping[2], searching[2] = 1;
bool asleep[2];

inline rouse(who) {
  atomic { won = asleep[who]; asleep[who] = false }
  if :: won -> searching[who]++; sleeping[who]-- :: else fi
}

inline wakeIn(group) {
  won = searching[group] > 0;
  if :: !won && sleeping[group] > 0 -> rouse(group) :: else fi
}

inline wakeAnybody() {
  wakeIn(0);
  if :: !won -> wakeIn(1) :: else fi
}

inline needsHelp() {
  work = call;
  if
  :: work ->
     work = queued > 0;
#ifndef NO_WITHDRAWAL
     if
     :: !work ->
        call = false;
#ifndef NO_SECOND_LOOK
        work = queued > 0;
#endif
        if :: work -> call = true :: else fi
     :: else
     fi
#endif
  :: else
  fi
}

active [2] proctype carrier() {
  bool won, work;
  do
  :: atomic { call && queued > 0 -> queued-- }; break
  :: !call || queued == 0 ->
     sleeping[_pid]++; asleep[_pid] = true; searching[_pid]--;
     needsHelp();
     work || !asleep[_pid];
     rouse(_pid)
  od;
  searching[_pid]--;
  needsHelp();
#ifndef NO_FINDERS_WAKE
  if :: work -> wakeAnybody() :: else fi;
#endif
  running++
}

active proctype pusher() {
  bool won, called;
  byte i;
  for (i : 1 .. 2) {
    queued++;
    atomic { called = call; call = true }
#ifndef NO_CALLERS_WAKE
    if :: !called -> wakeAnybody() :: else fi
#endif
  }
  running == 2
}
