/* Inputs that are rows of bytes, such as pixels or bools: bit k * columns + c of a sample is row[c] > cuts[k]. */
typedef struct {
  size_t columns;
  const uint8_t* cuts;
  size_t cut_count;
} lgn_byte_rows;

LGN_APART static void lgn_load_one(const lgn_byte_rows* format, const uint8_t* row, uint8_t* slots) {
  const size_t columns = format->columns;
  size_t k, column;
  for (k = 0; k < format->cut_count; ++k) {
    const uint8_t cut = format->cuts[k];
    for (column = 0; column < columns; ++column) *slots++ = row[column] > cut;
  }
}

#ifdef LGN_WORD_BITS
#if LGN_WORD_BITS > 64
/* Interleaves the low (half = 0) or high (half = 8) bytes of two vectors within each 16 bytes: one instruction. */
#define LGN_PAIR(i) i, i + LGN_WORD_BYTES
#define LGN_PAIRS(i)                                                                                                 \
  LGN_PAIR(i), LGN_PAIR(i + 1), LGN_PAIR(i + 2), LGN_PAIR(i + 3), LGN_PAIR(i + 4), LGN_PAIR(i + 5), LGN_PAIR(i + 6), \
      LGN_PAIR(i + 7)
#if LGN_WORD_BITS == 128
#define LGN_ORDER(half) LGN_PAIRS(half)
#elif LGN_WORD_BITS == 256
#define LGN_ORDER(half) LGN_PAIRS(half), LGN_PAIRS(half + 16)
#else
#define LGN_ORDER(half) LGN_PAIRS(half), LGN_PAIRS(half + 16), LGN_PAIRS(half + 32), LGN_PAIRS(half + 48)
#endif
#if defined(__clang__)
#define LGN_INTERLEAVE(a, b, half) __builtin_shufflevector(a, b, LGN_ORDER(half))
#else
#define LGN_INTERLEAVE(a, b, half) __builtin_shuffle(a, b, __extension__(lgn_bytes){LGN_ORDER(half)})
#endif

/* Sets a bit in each byte of `octet` whose byte in the row is above the cut. */
typedef uint8_t lgn_row __attribute__((vector_size(LGN_WORD_BYTES), aligned(1), may_alias));
#if LGN_WORD_BITS == 512 && defined(__AVX512BW__)
#define LGN_SET_ABOVE(octet, row, cut, bit)                                                                            \
  (octet = (lgn_bytes)_mm512_mask_add_epi8(                                                                            \
       (__m512i)octet, _mm512_cmplt_epu8_mask(_mm512_set1_epi8((char)(cut)), _mm512_loadu_si512(row)), (__m512i)octet, \
       _mm512_set1_epi8((char)(1u << (bit)))))
#else
#define LGN_SET_ABOVE(octet, row, cut, bit) \
  (octet |= (lgn_bytes)(*(const lgn_row*)(row) > (cut)) & (uint8_t)(1u << (bit)))
#endif

/* Slices 128 rows of LGN_WORD_BYTES columns into 16 bytes of each column's slot. */
static void lgn_load_tile(const uint8_t* rows, size_t columns, size_t samples, uint8_t cut, uint8_t* slots,
                          uintptr_t upcoming) {
  lgn_bytes octets[16], next[16];
  size_t i, bit, round, part;
  for (i = 0; i < 16; ++i) {
    lgn_bytes octet = {0};
    if (8 * i + 8 <= samples) {
#pragma GCC unroll 8
      for (bit = 0; bit < 8; ++bit) {
        __builtin_prefetch((const void*)(upcoming + (8 * i + bit) * LGN_WORD_BYTES), 0, 2);
        LGN_SET_ABOVE(octet, rows + (8 * i + bit) * columns, cut, bit);
      }
    } else {
      for (bit = 0; 8 * i + bit < samples; ++bit) LGN_SET_ABOVE(octet, rows + (8 * i + bit) * columns, cut, bit);
    }
    octets[i] = octet;
  }
#pragma GCC unroll 4
  for (round = 0; round < 4; ++round) {
#pragma GCC unroll 8
    for (i = 0; i < 8; ++i) {
      next[2 * i] = LGN_INTERLEAVE(octets[i], octets[i + 8], 0);
      next[2 * i + 1] = LGN_INTERLEAVE(octets[i], octets[i + 8], 8);
    }
#pragma GCC unroll 16
    for (i = 0; i < 16; ++i) octets[i] = next[i];
  }
  for (part = 0; part < LGN_WORD_BYTES; part += 16) {
    for (i = 0; i < 16; ++i) memcpy(slots + (part + i) * LGN_WORD_BYTES, (const uint8_t*)&octets[i] + part, 16);
  }
}
#endif

static void lgn_load_block(const lgn_byte_rows* format, const uint8_t* rows, size_t samples, lgn_word* words) {
  const size_t columns = format->columns;
  uint8_t* const slots = (uint8_t*)words;
  size_t first, k, column, bit;
#if LGN_WORD_BITS > 64
  if (columns >= LGN_WORD_BYTES) {
    for (first = 0; first < samples; first += 128) {
      for (column = 0; column < columns; column += LGN_WORD_BYTES) {
        /* The last tile overlaps the one before it. Meanwhile, the next 128 rows are fetched in address order. */
        const size_t start = column + LGN_WORD_BYTES > columns ? columns - LGN_WORD_BYTES : column;
        for (k = 0; k < format->cut_count; ++k)
          lgn_load_tile(rows + first * columns + start, columns, samples - first, format->cuts[k],
                        slots + (k * columns + start) * LGN_WORD_BYTES + first / 8,
                        (uintptr_t)rows + (first + 128) * columns + 128 * start);
      }
    }
    return;
  }
#endif
  for (first = 0; first < samples; first += 8) {
    const uint8_t* row[8];
    for (bit = 0; bit < 8; ++bit) row[bit] = rows + (first + bit < samples ? first + bit : first) * columns;
    for (k = 0; k < format->cut_count; ++k) {
      const uint8_t cut = format->cuts[k];
      for (column = 0; column < columns; ++column) {
        const int low = (row[0][column] > cut) | (row[1][column] > cut) << 1 | (row[2][column] > cut) << 2 |
                        (row[3][column] > cut) << 3;
        const int high = (row[4][column] > cut) | (row[5][column] > cut) << 1 | (row[6][column] > cut) << 2 |
                         (row[7][column] > cut) << 3;
        slots[(k * columns + column) * LGN_WORD_BYTES + first / 8] = (uint8_t)(low | high << 4);
      }
    }
  }
}
#endif
