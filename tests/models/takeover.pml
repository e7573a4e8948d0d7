/* poller.cpp and unblocker.cpp: a carrier sticks in a fiber until a socket of its set has been
 * attended to, or not at all. It then goes to sleep, and is woken. The unblocker, which collects the
 * carrier's events on its behalf, does not swallow its wake-up.
 *
 * BREAKS NO_BELL           the monitor does not tell the unblocker
 * BREAKS NO_COLLECTING_LOCK the unblocker collects while the carrier sleeps
 * BREAKS NO_ASLEEP_CHECK   the carrier does not look at `asleep` once it has the lock
 */
bool attended, stuck, bell, collecting, asleep, edge;

active proctype carrier() {
  if :: true -> attended :: true fi;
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
  stuck = true;
#ifndef NO_BELL
  bell = true
#endif
}

active proctype unblocker() {
  bool mine;
end:
  bell && stuck;
#ifndef NO_COLLECTING_LOCK
  atomic { mine = !collecting; collecting = true }
  if :: mine -> edge = false; attended = true; collecting = false :: else fi
#else
  edge = false; attended = true
#endif
}

active proctype waker() {
  atomic { asleep -> asleep = false }
  edge = true
}
