/* An AVR would copy constants into its little RAM, unless they are declared and read in this way. */
#if defined(__AVR__)
#include <avr/pgmspace.h>
#define LGN_FLASH PROGMEM
#define LGN_READ(item)                                             \
  ((__typeof__(item))(sizeof(item) == 1   ? pgm_read_byte(&(item)) \
                      : sizeof(item) == 2 ? pgm_read_word(&(item)) \
                                          : pgm_read_dword(&(item))))
#else
#define LGN_FLASH
#define LGN_READ(item) (item)
#endif

/* Compiled by itself, a loop keeps its few registers, and costs the same in every model. */
#if defined(__clang__)
#define LGN_APART __attribute__((noinline))
#elif defined(__GNUC__)
#define LGN_APART __attribute__((noinline, noclone))
#else
#define LGN_APART
#endif

/* Keeps a compiler for a Cortex-M from rearranging a loop, or holding several steps back in its few registers. */
#if defined(__GNUC__) && defined(__thumb__)
#define LGN_SETTLE(value) __asm__ __volatile__("" : "+l"(value))
#else
#define LGN_SETTLE(value)
#endif
