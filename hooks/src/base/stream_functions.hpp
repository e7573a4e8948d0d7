#pragma once

// The stdio functions that lock a stream. A function that is missing here still works: its caller
// waits for the lock in the kernel.

#include <cstdarg>
#include <cstdio>
#include <cwchar>

// clang-format off

/// Calls `X(result, name, stream, parameters, arguments)` for each that is not variadic.
#define WEFT_STREAM_FUNCTIONS(X)                                                                   \
  X(int, fputc, s, (int c, FILE* s), (c, s))                                                       \
  X(int, putc, s, (int c, FILE* s), (c, s))                                                        \
  X(int, _IO_putc, s, (int c, FILE* s), (c, s))                                                    \
  X(int, ungetc, s, (int c, FILE* s), (c, s))                                                      \
  X(int, putchar, stdout, (int c), (c))                                                            \
  X(int, fputs, s, (const char* p, FILE* s), (p, s))                                               \
  X(int, puts, stdout, (const char* p), (p))                                                       \
  X(void, perror, stderr, (const char* p), (p))                                                    \
  X(size_t, fwrite, s, (const void* p, size_t m, size_t n, FILE* s), (p, m, n, s))                 \
  X(size_t, fread, s, (void* p, size_t m, size_t n, FILE* s), (p, m, n, s))                        \
  X(size_t, __fread_chk, s, (void* p, size_t z, size_t m, size_t n, FILE* s), (p, z, m, n, s))     \
  X(int, fgetc, s, (FILE* s), (s))                                                                 \
  X(int, getc, s, (FILE* s), (s))                                                                  \
  X(int, _IO_getc, s, (FILE* s), (s))                                                              \
  X(int, fflush, s, (FILE* s), (s))                                                                \
  X(int, feof, s, (FILE* s), (s))                                                                  \
  X(int, ferror, s, (FILE* s), (s))                                                                \
  X(int, getchar, stdin, (), ())                                                                   \
  X(char*, fgets, s, (char* p, int n, FILE* s), (p, n, s))                                         \
  X(char*, __fgets_chk, s, (char* p, size_t z, int n, FILE* s), (p, z, n, s))                      \
  X(ssize_t, getline, s, (char** p, size_t* n, FILE* s), (p, n, s))                                \
  X(ssize_t, getdelim, s, (char** p, size_t* n, int c, FILE* s), (p, n, c, s))                     \
  X(ssize_t, __getdelim, s, (char** p, size_t* n, int c, FILE* s), (p, n, c, s))                   \
  X(wint_t, fputwc, s, (wchar_t c, FILE* s), (c, s))                                               \
  X(wint_t, putwc, s, (wchar_t c, FILE* s), (c, s))                                                \
  X(wint_t, putwchar, stdout, (wchar_t c), (c))                                                    \
  X(int, fputws, s, (const wchar_t* p, FILE* s), (p, s))                                           \
  X(wint_t, fgetwc, s, (FILE* s), (s))                                                             \
  X(wint_t, getwc, s, (FILE* s), (s))                                                              \
  X(wint_t, getwchar, stdin, (), ())                                                               \
  X(wint_t, ungetwc, s, (wint_t c, FILE* s), (c, s))                                               \
  X(wchar_t*, fgetws, s, (wchar_t* p, int n, FILE* s), (p, n, s))                                  \
  X(wchar_t*, __fgetws_chk, s, (wchar_t* p, size_t z, int n, FILE* s), (p, z, n, s))               \
  X(int, fwide, s, (FILE* s, int n), (s, n))                                                       \
  X(void, clearerr, s, (FILE* s), (s))                                                             \
  X(void, rewind, s, (FILE* s), (s))                                                               \
  X(void, setlinebuf, s, (FILE* s), (s))                                                           \
  X(int, fseek, s, (FILE* s, long n, int m), (s, n, m))                                            \
  X(int, fseeko, s, (FILE* s, long n, int m), (s, n, m))                                           \
  X(int, fseeko64, s, (FILE* s, long n, int m), (s, n, m))                                         \
  X(long, ftell, s, (FILE* s), (s))                                                                \
  X(long, ftello, s, (FILE* s), (s))                                                               \
  X(long, ftello64, s, (FILE* s), (s))                                                             \
  X(int, fgetpos, s, (FILE* s, void* p), (s, p))                                                   \
  X(int, fgetpos64, s, (FILE* s, void* p), (s, p))                                                 \
  X(int, fsetpos, s, (FILE* s, const void* p), (s, p))                                             \
  X(int, fsetpos64, s, (FILE* s, const void* p), (s, p))                                           \
  X(int, setvbuf, s, (FILE* s, char* p, int m, size_t n), (s, p, m, n))                            \
  X(void, setbuf, s, (FILE* s, char* p), (s, p))                                                   \
  X(void, setbuffer, s, (FILE* s, char* p, size_t n), (s, p, n))                                   \
  X(FILE*, freopen, s, (const char* p, const char* m, FILE* s), (p, m, s))                         \
  X(FILE*, freopen64, s, (const char* p, const char* m, FILE* s), (p, m, s))                       \
  WEFT_FORMAT_FAMILIES(WEFT_LIST_FORMS, X)

/// Calls `X(name, name of its va_list form, parameters, arguments)` for each that is variadic. The
/// last parameter is the format, `f`.
#define WEFT_VARIADIC_STREAM_FUNCTIONS(X) WEFT_FORMAT_FAMILIES(WEFT_VARIADIC_FORMS, X)

// A family is such as printf, fprintf, vprintf and vfprintf. Each row has the prefix, stem and
// suffix of its names, its standard stream, and its parameters and arguments after the stream.
#define WEFT_FORMAT_FAMILIES(F, X)                                                                 \
  F(X, , printf, , stdout, (const char* f), (f))                                                   \
  F(X, , wprintf, , stdout, (const wchar_t* f), (f))                                               \
  F(X, __, printf, _chk, stdout, (int n, const char* f), (n, f))                                   \
  F(X, __, wprintf, _chk, stdout, (int n, const wchar_t* f), (n, f))                               \
  WEFT_SCAN_FAMILIES(F, X, )                                                                       \
  WEFT_SCAN_FAMILIES(F, X, __isoc99_)                                                              \
  WEFT_C23_FAMILIES(F, X)

#define WEFT_SCAN_FAMILIES(F, X, prefix)                                                           \
  F(X, prefix, scanf, , stdin, (const char* f), (f))                                               \
  F(X, prefix, wscanf, , stdin, (const wchar_t* f), (f))

#if __GLIBC_PREREQ(2, 38)
#define WEFT_C23_FAMILIES(F, X) WEFT_SCAN_FAMILIES(F, X, __isoc23_)
#else
#define WEFT_C23_FAMILIES(F, X)
#endif

#define WEFT_SPREAD(...) __VA_ARGS__

#define WEFT_LIST_FORMS(X, prefix, stem, suffix, standard, parameters, arguments)                  \
  X(int, prefix##v##stem##suffix, standard,                                                        \
    (WEFT_SPREAD parameters, va_list l), (WEFT_SPREAD arguments, l))                               \
  X(int, prefix##vf##stem##suffix, s,                                                              \
    (FILE* s, WEFT_SPREAD parameters, va_list l), (s, WEFT_SPREAD arguments, l))

#define WEFT_VARIADIC_FORMS(X, prefix, stem, suffix, standard, parameters, arguments)              \
  X(prefix##stem##suffix, prefix##v##stem##suffix, parameters, arguments)                          \
  X(prefix##f##stem##suffix, prefix##vf##stem##suffix,                                             \
    (FILE* s, WEFT_SPREAD parameters), (s, WEFT_SPREAD arguments))

// clang-format on
