/* spare_carriers.hpp: the one ordinary carrier is held for ever. Fibers arrive at it, and the monitor
 * activates a spare for them. At any tick the monitor may also misjudge the carrier as free, so that
 * the spare is surplus. Each fiber must run, no two threads may ever be the same spare, and the count
 * of active spares must end right.
 *
 * BREAKS NO_HANDING_ON       the spare retires with a fiber still in its queue
 * BREAKS NO_MONITORS_CAS     the monitor overwrites a state that the spare has just left
 * BREAKS NO_LEAVERS_CAS      the spare leaves although it has just been activated
 * BREAKS NO_LEAVING_STATE    a new thread starts while the last one still uses the core
 * BREAKS NO_COUNT_FIRST      the spare can see itself active before it is counted
 */
#define FIBERS 2
mtype = { absent, serving, standby, leaving };
mtype state = absent;
byte arrived, queued, own, ran, wanted, threads, starts, misjudgements;
short count;

active proctype arrivals() {
  do
  :: atomic { arrived < FIBERS -> arrived++; queued++ }
  :: arrived == FIBERS -> break
  od;
  ran == FIBERS
}

active proctype monitor() {
  mtype before;
  bool won;
end:
  do
  :: atomic { misjudgements < 2 -> misjudgements++; wanted = 0 }
  :: queued > 0 && (wanted == 0 || count == 0) ->
     wanted = 1;
     before = state;
     if
     :: count == 0 && (before == absent || before == standby) ->
#ifndef NO_COUNT_FIRST
        count++;
#endif
#ifdef NO_MONITORS_CAS
        won = true; state = serving;
#else
        atomic { won = state == before; if :: won -> state = serving :: else fi };
#endif
        if :: won && before == absent -> starts++ :: else fi;
#ifdef NO_COUNT_FIRST
        if :: won -> count++ :: else fi
#else
        if :: !won -> count-- :: else fi
#endif
     :: else
     fi
  od
}

/* Two, so that the end of one OS thread can overlap the start of the next. */
active [2] proctype thread() {
end:
  atomic { starts > 0 -> starts--; threads++; assert(threads == 1) };
work:
  assert(count == 1);
end_asleep:
  do
  :: atomic { queued > 0 -> queued--; own++ }
  :: atomic { own > 0 -> own--; ran++ }
  :: atomic { count > wanted -> count-- }; break
  od;
#ifndef NO_HANDING_ON
  atomic { queued = queued + own; own = 0 };
#endif
  state = standby;
#ifdef NO_LEAVERS_CAS
  if
  :: state == serving -> goto work
  :: state == standby -> state = leaving
  fi;
#else
  atomic {
    if
    :: state == serving -> goto work
#ifdef NO_LEAVING_STATE
    :: state == standby -> state = absent
#else
    :: state == standby -> state = leaving
#endif
    fi
  };
#endif
  threads--;
#ifndef NO_LEAVING_STATE
  state = absent;
#endif
  goto end
}
