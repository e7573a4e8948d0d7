/* parker.hpp: a fiber waits twice, against a notifier of the first wait, a timer, a canceller and
 * the trimmer. Each wait ends once, and the fiber never runs while it is unsaved or held.
 *
 * BREAKS NO_TICKET          a claim does not check which wait it is for
 * BREAKS CLAIM_NOT_ATOMIC   a claim tests `open` and clears it in two steps
 * BREAKS NO_PARKED_CHECK    a waker queues the fiber whether or not it has been saved
 * BREAKS NO_DELIVERED_CHECK whoever publishes `parked` ignores a waker that came first
 * BREAKS ARM_IGNORES_CANCEL arming does not look at the cancellation
 * BREAKS HOLD_WHEN_CLAIMED  the trimmer holds a fiber that a waker has claimed
 */
bool open, parked, delivered, cancelled;  /* One atomic word, with the ticket. */
byte ticket;
bool saved, held, queued, inQueue;

inline resume() { atomic { assert(saved && !held && !queued); queued = true } }

inline deliver() {
#ifndef NO_PARKED_CHECK
  was = parked;
  if :: !was -> atomic { was = parked; delivered = true } :: else fi;
#else
  was = true;
#endif
  if :: was -> resume() :: else fi
}

inline publishParked() {
  atomic { parked = true; was = delivered }
#ifndef NO_DELIVERED_CHECK
  if :: was -> resume() :: else fi
#endif
}

inline claim(valid) {
#ifndef CLAIM_NOT_ATOMIC
  atomic { won = open && valid; open = open && !won }
#else
  won = open && valid; if :: won -> open = false :: else fi
#endif
}

active proctype fiber() {
  bool was;
  do
  :: ticket < 2 ->
     atomic {
       ticket++; parked = false;
#ifndef ARM_IGNORES_CANCEL
       open = !cancelled; delivered = cancelled
#else
       open = true; delivered = false
#endif
     }
     inQueue = true;
     if
     :: !delivered -> saved = true; publishParked(); atomic { queued -> queued = false; saved = false }
     :: else
     fi
  :: else -> break
  od
}

active proctype notifier() {
  bool won, was;
  inQueue;
#ifndef NO_TICKET
  claim(ticket == 1);
#else
  claim(true);
#endif
  if :: won -> assert(ticket == 1); deliver() :: else fi
}

/* Disarming takes the lock under which a timer claims, so it meets only its own wait. */
active proctype timer() {
  bool won, was;
  claim(ticket == 1);
  if :: won -> deliver() :: else fi
}

active proctype canceller() {
  bool won, was;
  atomic { cancelled = true; won = open; open = false }
  if :: won -> deliver() :: else fi
}

active proctype trimmer() {
  bool won, was;
#ifndef HOLD_WHEN_CLAIMED
  atomic { won = open && parked; parked = parked && !won; held = won }
#else
  atomic { won = parked; parked = false; held = won }
#endif
  if :: won -> assert(saved); held = false; publishParked() :: else fi
}
