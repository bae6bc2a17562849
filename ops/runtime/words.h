/* A slot holds one wire for LGN_WORD_BITS samples: sample s is bit s % 8 of byte s / 8. Input bit i starts in slot i.
 * Define first: LGN_WORD_BITS as 8, 16, 32 or 64, or with GCC and Clang as 128, 256 or 512. */
#define LGN_WORD_BYTES (LGN_WORD_BITS / 8)
#if defined(__GNUC__)
#define LGN_MAY_ALIAS __attribute__((may_alias)) /* the caller's workspace may be declared as bytes */
#else
#define LGN_MAY_ALIAS
#endif
#if LGN_WORD_BITS == 8
typedef uint8_t lgn_word;
#elif LGN_WORD_BITS == 16
typedef uint16_t LGN_MAY_ALIAS lgn_word;
#elif LGN_WORD_BITS == 32
typedef uint32_t LGN_MAY_ALIAS lgn_word;
#elif LGN_WORD_BITS == 64
typedef uint64_t LGN_MAY_ALIAS lgn_word;
#else
typedef uint64_t lgn_word __attribute__((vector_size(LGN_WORD_BYTES), may_alias));
typedef uint8_t lgn_bytes __attribute__((vector_size(LGN_WORD_BYTES)));
#endif
