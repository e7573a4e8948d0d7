// The context switch, and the first frame of every fiber. context.hpp has the layouts.
//
// weftJump pushes the registers that a callee must keep, swaps errno, the exception state and the
// floating-point controls, and on the other stack returns its last argument, of two words. It
// leaves no thread-local address in any register.
//
// Boost.Context's jump_fcontext took twice as long here. It loads the floating-point controls even
// if they are the same, and it leaves by a jump, after which the CPU mispredicts every return.
//
// It also clears the other context's stamp, before anything is written to that stack. The address
// comes out of three dependent loads, and a store to it ahead of the jump holds up later loads.
//
// weftFiberEntry has no return address and no frame pointer, by which unwinders know the end.

#define FUNCTION(name) .p2align 4; .globl name; .hidden name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

#define CAUGHT 8
#define UNCAUGHT 16
#define ERRNO 20
#define CONTROLS 24
#define STAMP 32

  .text

#if defined(__x86_64__)

#define PUSH(register) pushq %register; .cfi_adjust_cfa_offset 8; .cfi_rel_offset register, 0
#define POP(register) popq %register; .cfi_adjust_cfa_offset -8; .cfi_restore register

FUNCTION(weftJump)
  PUSH(rbp); PUSH(rbx); PUSH(r15); PUSH(r14); PUSH(r13); PUSH(r12)
  stmxcsr CONTROLS(%rdi)
  fnstcw CONTROLS+4(%rdi)
  movq %rsp, (%rdi)
  movq (%rsi), %rsp

  movq (%rdx), %r9
  movq 8(%rdx), %rdx
  movl (%r9), %eax;   movl %eax, ERRNO(%rdi);    movl ERRNO(%rsi), %eax;    movl %eax, (%r9)
  movq (%rdx), %rax;  movq %rax, CAUGHT(%rdi);   movq CAUGHT(%rsi), %rax;   movq %rax, (%rdx)
  movl 8(%rdx), %eax; movl %eax, UNCAUGHT(%rdi); movl UNCAUGHT(%rsi), %eax; movl %eax, 8(%rdx)

  movl CONTROLS(%rsi), %r9d
  movzwl CONTROLS+4(%rsi), %edx
  xorl CONTROLS(%rdi), %r9d
  xorw CONTROLS+4(%rdi), %dx
  orl %r9d, %edx
  jz 1f
  ldmxcsr CONTROLS(%rsi)
  fldcw CONTROLS+4(%rsi)
1:
#if !defined(WEFT_WITHOUT_BOOKKEEPING)
  movq $0, STAMP(%rsi)
#endif
  POP(r12); POP(r13); POP(r14); POP(r15); POP(rbx); POP(rbp)
  movq %rcx, %rax
  movq %r8, %rdx
  leaq .Lentry(%rip), %rcx
  cmpq %rcx, (%rsp)
  je .Lentry  // A return to there would be mispredicted.
  ret
END(weftJump)

FUNCTION(weftFiberEntry)
.Lentry:
  .cfi_undefined rip
  andq $-16, %rsp
  call weftEnterFiber
  ud2
END(weftFiberEntry)

#else

#define SAVE(a, b, at) stp a, b, [sp, at]; .cfi_rel_offset a, at; .cfi_rel_offset b, at + 8

FUNCTION(weftJump)
  sub sp, sp, 160
  .cfi_adjust_cfa_offset 160
  SAVE(d8, d9, 0); SAVE(d10, d11, 16); SAVE(d12, d13, 32); SAVE(d14, d15, 48)
  SAVE(x19, x20, 64); SAVE(x21, x22, 80); SAVE(x23, x24, 96); SAVE(x25, x26, 112)
  SAVE(x27, x28, 128); SAVE(x29, x30, 144)
  mov x5, sp
  str x5, [x0]
  ldr x5, [x1]
  mov sp, x5

  ldp x5, x2, [x2]
  ldr w6, [x5];    str w6, [x0, ERRNO];    ldr w6, [x1, ERRNO];    str w6, [x5]
  ldr x6, [x2];    str x6, [x0, CAUGHT];   ldr x6, [x1, CAUGHT];   str x6, [x2]
  ldr w6, [x2, 8]; str w6, [x0, UNCAUGHT]; ldr w6, [x1, UNCAUGHT]; str w6, [x2, 8]

  mrs x2, fpcr
  str x2, [x0, CONTROLS]
  ldr x5, [x1, CONTROLS]
  cmp x2, x5
  b.eq 1f
  msr fpcr, x5
1:
#if !defined(WEFT_WITHOUT_BOOKKEEPING)
  str xzr, [x1, STAMP]
  dmb ishst
#endif
  mov x0, x3
  mov x1, x4
  ldp d8, d9, [sp, 0]; ldp d10, d11, [sp, 16]; ldp d12, d13, [sp, 32]; ldp d14, d15, [sp, 48]
  ldp x19, x20, [sp, 64]; ldp x21, x22, [sp, 80]; ldp x23, x24, [sp, 96]; ldp x25, x26, [sp, 112]
  ldp x27, x28, [sp, 128]; ldp x29, x30, [sp, 144]
  add sp, sp, 160
  .cfi_adjust_cfa_offset -160
  .cfi_restore x29
  .cfi_restore x30
  ret
END(weftJump)

FUNCTION(weftFiberEntry)
  .cfi_undefined x30
  bl weftEnterFiber
  brk 0
END(weftFiberEntry)

#endif

  .section .note.GNU-stack, "", %progbits
