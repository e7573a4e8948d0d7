/* poller.cpp and unblocker.cpp: a carrier queues a call and sticks in a fiber until that call has
 * been made, or not at all. It then goes to sleep, and is woken. The call is made once, and the
 * unblocker, which collects the carrier's events on its behalf, does not swallow its wake-up.
 *
 * BREAKS NO_BELL           the monitor does not tell the unblocker
 * BREAKS NO_BATCH_LOCK     the batch is read and emptied in two steps
 * BREAKS NO_COLLECTING_LOCK the unblocker collects while the carrier sleeps
 * BREAKS NO_ASLEEP_CHECK   the carrier does not look at `asleep` once it has the lock
 */
bool begun, batch, stuck, bell, collecting, asleep, edge;
byte calls;

inline flush() {
#ifndef NO_BATCH_LOCK
  atomic { mine = batch; batch = false }
#else
  mine = batch; batch = false;
#endif
  if :: mine -> calls++; assert(calls == 1) :: else fi
}

active proctype carrier() {
  bool mine;
  batch = true; begun = true;
  if :: true -> calls == 1 :: true fi;
  flush();
  asleep = true;
  atomic { !collecting -> collecting = true }
#ifndef NO_ASLEEP_CHECK
  if :: asleep -> edge :: else fi;
#else
  edge;
#endif
  collecting = false
}

active proctype monitor() {
  begun;
  stuck = true;
#ifndef NO_BELL
  bell = true
#endif
}

active proctype unblocker() {
  bool mine;
end:
  bell && stuck;
  flush();
#ifndef NO_COLLECTING_LOCK
  atomic { mine = !collecting; collecting = true }
  if :: mine -> edge = false; collecting = false :: else fi
#else
  edge = false
#endif
}

active proctype waker() {
  atomic { asleep -> asleep = false }
  edge = true
}
