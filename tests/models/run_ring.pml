/* run_ring.hpp: an owner pushes and pops while two thieves steal. Each item is taken exactly once.
 *
 * BREAKS NO_RELEASE       the tail may be seen before the slot
 * BREAKS NO_FULL_CHECK    the owner does not look at the head before a push
 * BREAKS CLAIM_THEN_COPY  a thief moves the head before it copies
 * BREAKS NO_CAS           a thief stores the head without comparing it
 */
#define CAPACITY 2
#define ITEMS 5

byte head, tail, slots[CAPACITY];
byte taken[ITEMS + 1];
byte done;

inline take(item) { atomic { assert(item != 0 && taken[item] == 0); taken[item]++ } }

inline pop() {
  h = head;
  if
  :: h != tail -> atomic { won = head == h; head = (won -> h + 1 : head) }
     if :: won -> take(slots[h % CAPACITY]) :: else fi
  :: else
  fi
}

active proctype owner() {
  byte next = 1, h;
  bool won;
  do
  :: next <= ITEMS ->
#ifndef NO_FULL_CHECK
     h = head;
#else
     h = tail;
#endif
     if
     :: tail - h < CAPACITY ->
#ifndef NO_RELEASE
        slots[tail % CAPACITY] = next; tail++;
#else
        tail++; slots[(tail - 1) % CAPACITY] = next;
#endif
        next++
     :: else -> pop()
     fi
  :: next <= ITEMS -> pop()
  :: next > ITEMS -> break
  od;
  do :: head < tail -> pop() :: else -> break od;
  done == 2;
  for (next : 1 .. ITEMS) { assert(taken[next] == 1) }
}

active [2] proctype thief() {
  byte h, count, i, stolen[CAPACITY];
  bool won;
  h = head;
  count = (tail - h + 1) / 2;
  count = (count > CAPACITY -> CAPACITY : count);
#ifndef CLAIM_THEN_COPY
  for (i : 1 .. count) { stolen[i - 1] = slots[(h + i - 1) % CAPACITY] }
#endif
#ifndef NO_CAS
  atomic { won = head == h; head = (won -> h + count : head) }
#else
  won = true; head = h + count;
#endif
#ifdef CLAIM_THEN_COPY
  for (i : 1 .. count) { stolen[i - 1] = slots[(h + i - 1) % CAPACITY] }
#endif
  if :: won -> for (i : 1 .. count) { take(stolen[i - 1]) } :: else fi;
  done++
}
