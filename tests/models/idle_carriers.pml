/* idle_carriers.hpp: a busy carrier queues two fibers while two others search and go to sleep. A
 * fiber holds whoever takes it for ever, so each must be taken by a different one.
 *
 * A push is a release store, which later loads may overtake. It is modelled as waiting in a buffer
 * until the fence, or any other time. A sleeper's last look reads with relaxed order, so without its
 * fence that may happen before it has stopped searching.
 *
 * BREAKS NO_PUSHERS_FENCE     the pusher reads the counts while its push is still buffered
 * BREAKS NO_SLEEPERS_FENCE    the sleeper's last look comes too early
 * BREAKS NO_FINDERS_ANNOUNCE  a searcher that has found a fiber does not pass on the rest
 */
byte queued, buffered, running;
short sleeping, searching = 2;
bool asleep[2];

inline rouse(who) {
  atomic { won = asleep[who]; asleep[who] = false }
  if :: won -> searching++; sleeping-- :: else fi
}

inline announce() {
  won = sleeping > 0;
  won = won && searching <= 0;
  if
  :: won -> rouse(0); if :: !won -> rouse(1) :: else fi
  :: else
  fi
}

active [2] proctype carrier() {
  bool won, work;
  do
  :: atomic { queued > 0 -> queued-- }; break
  :: queued == 0 ->
#ifdef NO_SLEEPERS_FENCE
     work = queued > 0;
#endif
     sleeping++; asleep[_pid] = true; searching--;
#ifndef NO_SLEEPERS_FENCE
     work = queued > 0;
#endif
     work || !asleep[_pid];
     rouse(_pid)
  od;
  searching--;
#ifndef NO_FINDERS_ANNOUNCE
  if :: queued > 0 -> announce() :: else fi;
#endif
  running++
}

active proctype pusher() {
  bool won;
  byte i;
  for (i : 1 .. 2) {
    buffered++;
#ifndef NO_PUSHERS_FENCE
    buffered == 0;
#endif
    announce()
  }
  running == 2
}

active proctype memory() {
end:
  do :: atomic { buffered > 0 -> buffered--; queued++ } od
}
