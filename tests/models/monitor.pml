/* monitor.cpp: a thread outside the runtime queues a fiber on a sleeping carrier that is marked as having
 * a high switch rate (`rapid`), while the other carrier searches and goes to sleep. The searcher leaves
 * such a carrier's fibers alone, so the monitor must offer that fiber before it stops.
 *
 * The monitor clears `rapid` with a relaxed store, which waits in a buffer until its fence.
 *
 * BREAKS NO_MONITORS_FENCE       the monitor reads the queue while its store is still buffered
 * BREAKS NO_MONITORS_OFFER       the monitor does not announce what a carrier has kept
 * BREAKS NO_OUTSIDERS_ANNOUNCE  nobody hears of a fiber that comes when all are asleep
 */
bool rapid = true, buffered, queued, asleep;
byte searching = 1;

inline announce() {
  if
  :: searching == 0 -> atomic { if :: asleep -> asleep = false; searching++ :: else fi }
  :: else
  fi
}

active proctype outsider() {
  queued = true;
#ifndef NO_OUTSIDERS_ANNOUNCE
  announce()
#endif
}

active proctype searcher() {
  bool work;
  do
  :: queued && !rapid -> break
  :: else ->
     asleep = true;
     searching--;
     work = queued;
     work = work && !rapid;
     work || !asleep;
     atomic { if :: asleep -> asleep = false; searching++ :: else fi }
  od
}

active proctype monitor() {
  buffered = true;
#ifndef NO_MONITORS_FENCE
  !buffered;
#endif
#ifndef NO_MONITORS_OFFER
  if :: queued -> announce() :: else fi
#endif
}

active proctype memory() {
  atomic { buffered -> rapid = false; buffered = false }
}
