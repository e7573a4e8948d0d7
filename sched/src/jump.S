// The two ends of every fiber's stack, around Boost.Context's jump.
//
// weftJump(target, data, jump_fcontext) makes the jump. A suspended fiber resumes at weftJumpReturn,
// and by that address a dump or a debugger finds its saved registers.
//
// weftFiberEntry is the first frame. It has no return address and no frame pointer, which is how
// unwinders know that a stack ends.

#define FUNCTION(name) .p2align 4; .globl name; .hidden name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

  .text
  .globl weftJumpReturn
  .hidden weftJumpReturn

#if defined(__x86_64__)

// jump_fcontext leaves by a jump. Entered by a call, it would leave the CPU's stack of return
// addresses one out of step, and every return after a switch would be mispredicted.
FUNCTION(weftJump)
  leaq .Lreturn(%rip), %rax
  pushq %rax
  .cfi_adjust_cfa_offset 8
  jmp *%rdx
  .cfi_adjust_cfa_offset -8
  nop  // Unwinders look up the byte before a return address.
weftJumpReturn:
.Lreturn:
  ret
END(weftJump)

FUNCTION(weftFiberEntry)
  .cfi_undefined rip
  xorl %ebp, %ebp
  andq $-16, %rsp
  call weftEnterFiber
  ud2
END(weftFiberEntry)

#else

FUNCTION(weftJump)
  stp x29, x30, [sp, -16]!
  .cfi_def_cfa_offset 16
  .cfi_offset x29, -16
  .cfi_offset x30, -8
  mov x29, sp
  blr x2
weftJumpReturn:
  ldp x29, x30, [sp], 16
  .cfi_restore x29
  .cfi_restore x30
  .cfi_def_cfa_offset 0
  ret
END(weftJump)

FUNCTION(weftFiberEntry)
  .cfi_undefined x30
  mov x29, xzr
  bl weftEnterFiber
  brk 0
END(weftFiberEntry)

#endif

  .section .note.GNU-stack, "", %progbits
