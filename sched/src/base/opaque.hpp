#pragma once

/// For a function that touches thread-local storage on behalf of a fiber. The caller learns nothing
/// from its body, so it neither keeps an address across a switch nor reuses a result, and no
/// register carries an address back out to where it could pin the fiber.
#if defined(__clang__)
#define WEFT_OPAQUE __attribute__((noinline))
#else
#define WEFT_OPAQUE __attribute__((noipa, zero_call_used_regs("used-gpr")))
#endif

/// Thread-local storage at a fixed offset, read without a call into the dynamic loader.
#define WEFT_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) constinit thread_local
