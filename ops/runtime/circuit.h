/* The circuit interpreter, in C99. The library's engine includes this file, and every exported model.c holds a copy.
 *
 * First define lgn_index, the type of an operand, and include <string.h>, under AVX-512 <immintrin.h>, codes.h,
 * target.h and words.h; and tables.h and windows.h if the program needs them. Sums are signed, and wrap round in their
 * uint32_t.
 */
typedef struct {
  const uint32_t* runs;
  size_t run_count;
  const lgn_index* operands;
  const int32_t* bias; /* the votes that each class always gets */
  size_t classes;
} lgn_program;

#define LGN_RUN(word, code)                                                                               \
  case code:                                                                                              \
    for (; count; --count, at += LGN_GATE_INPUTS(code) + 1) {                                             \
      const word a = slots[LGN_READ(at[0])], b = slots[LGN_READ(at[1])], t = LGN_INNER(word, code, a, b); \
      slots[LGN_READ(at[LGN_GATE_INPUTS(code)])] = LGN_OUTER(word, code, t, slots[LGN_READ(at[2])]);      \
    }                                                                                                     \
    return at;
#define LGN_RUNS(word, first) \
  LGN_RUN(word, first) LGN_RUN(word, (first + 1)) LGN_RUN(word, (first + 2)) LGN_RUN(word, (first + 3))
#define LGN_DEFINE_NODES(name, word, otherwise)                                                                      \
  static const lgn_index* name(uint32_t code, uint32_t count, const lgn_index* at, word* slots) {                    \
    switch (code) {                                                                                                  \
      LGN_RUNS(word, 0) LGN_RUNS(word, 4) LGN_RUNS(word, 8) LGN_RUNS(word, 12) LGN_RUNS(word, 16) LGN_RUNS(word, 20) \
    }                                                                                                                \
    return otherwise;                                                                                                \
  }

#ifdef LGN_HAS_TABLES
LGN_DEFINE_NODES(lgn_nodes_on_words, lgn_word, lgn_tables_on_words(code, count, at, slots))
LGN_DEFINE_NODES(lgn_nodes_on_bytes, uint8_t, lgn_tables_on_bytes(code, count, at, slots))
#else
LGN_DEFINE_NODES(lgn_nodes_on_words, lgn_word, at)
LGN_DEFINE_NODES(lgn_nodes_on_bytes, uint8_t, at)
#endif
#ifdef LGN_DEFINE_WINDOW
LGN_DEFINE_WINDOW(lgn_window_on_words, lgn_word, lgn_nodes_on_words)
LGN_DEFINE_WINDOW(lgn_window_on_bytes, uint8_t, lgn_nodes_on_bytes)
#endif

/* Runs one sample, held in the lowest bit of each byte of `slots`. Returns the class; `votes` may be null. */
LGN_APART static uint32_t lgn_run_one(const lgn_program* program, uint8_t* slots, uint32_t* votes) {
  const lgn_index* at = program->operands;
  uint32_t tally = 0, winner = 0, current = 0, i;
  int32_t most = INT32_MIN;
  size_t run;
  for (run = 0; run < program->run_count; ++run) {
    const uint32_t code = LGN_READ(program->runs[2 * run]), count = LGN_READ(program->runs[2 * run + 1]);
    if (code < LGN_COUNT || code >= LGN_TABLE) {
      at = lgn_nodes_on_bytes(code, count, at, slots);
#ifdef LGN_DEFINE_WINDOW
    } else if (code == LGN_WINDOW) {
      at = lgn_window_on_bytes(program->runs + 2 * run + 2, count, at, slots);
      run += count;
#endif
    } else if (code < LGN_DOUBLE) {
      uint32_t ones = 0;
      for (i = 0; i < count; ++i, ++at) ones += slots[LGN_READ(*at)] & 1u;
      tally += code == LGN_COUNT ? ones : count - ones;
    } else if (code == LGN_DOUBLE) {
      tally *= 2;
    } else {
      const int32_t sum = (int32_t)tally + LGN_READ(program->bias[current]);
      if (votes) votes[current] = (uint32_t)sum;
      if (sum > most) most = sum, winner = current;
      tally = 0, ++current;
    }
  }
  return winner;
}

/* Counts for all samples at once: plane p holds bit p of each sample's count. */
typedef struct {
  lgn_word planes[32];
  uint32_t added;
} lgn_tally;

/* Adds `carry` to these planes, which never count beyond `largest`. It is a macro because the calling convention for
 * a vector depends on the instruction set. */
#define LGN_CARRY(planes, carry, largest)                       \
  do {                                                          \
    lgn_word *plane = planes, moving = (lgn_word)(carry), next; \
    uint32_t left;                                              \
    for (left = largest; left; left >>= 1, ++plane) {           \
      next = *plane & moving;                                   \
      *plane ^= moving;                                         \
      moving = next;                                            \
    }                                                           \
  } while (0)

/* A carry-save adder: sum + x + y becomes sum + 2 * carry. */
#if LGN_WORD_BITS == 512 && defined(__AVX512F__)
/* Compilers do not find these two three-input instructions by themselves. */
#define LGN_TERNARY(x, y, z, table) \
  (lgn_word) _mm512_ternarylogic_epi64((__m512i)(x), (__m512i)(y), (__m512i)(z), table)
#define LGN_ADD(carry, sum, x, y) (carry = LGN_TERNARY(x, y, sum, 0xe8), sum = LGN_TERNARY(x, y, sum, 0x96))
#else
#define LGN_ADD(carry, sum, x, y) \
  (carry = (lgn_word)((sum & (x)) | ((sum ^ (x)) & (y))), sum = (lgn_word)(sum ^ (x) ^ (y)))
#endif
#define LGN_ADD_FOUR(carry, i)                                                                \
  LGN_ADD(two_a, ones, slots[LGN_READ(at[i])] ^ flip, slots[LGN_READ(at[i + 1])] ^ flip);     \
  LGN_ADD(two_b, ones, slots[LGN_READ(at[i + 2])] ^ flip, slots[LGN_READ(at[i + 3])] ^ flip); \
  LGN_ADD(carry, twos, two_a, two_b)
#define LGN_ADD_EIGHT(carry, i) \
  LGN_ADD_FOUR(four_a, i);      \
  LGN_ADD_FOUR(four_b, i + 4);  \
  LGN_ADD(carry, fours, four_a, four_b)

static void lgn_count(lgn_tally* tally, const lgn_word* slots, const lgn_index* at, uint32_t count, int inverted) {
  lgn_word ones = tally->planes[0], twos = tally->planes[1], fours = tally->planes[2], eights = tally->planes[3];
  lgn_word two_a, two_b, four_a, four_b, eight_a, eight_b, sixteen, late, flip;
  const uint32_t largest = tally->added += count;
  memset(&late, 0, sizeof late);
  memset(&flip, inverted ? 0xff : 0, sizeof flip);
  for (; count >= 16; count -= 16, at += 16) {
    LGN_ADD_EIGHT(eight_a, 0);
    LGN_ADD_EIGHT(eight_b, 8);
    LGN_ADD(sixteen, eights, eight_a, eight_b);
    LGN_CARRY(tally->planes + 4, sixteen, largest >> 4);
  }
  for (; count >= 2; count -= 2, at += 2) {
    LGN_ADD(two_a, ones, slots[LGN_READ(at[0])] ^ flip, slots[LGN_READ(at[1])] ^ flip);
    four_a = twos & two_a, eight_a = fours & four_a, sixteen = eights & eight_a;
    twos ^= two_a, fours ^= four_a, eights ^= eight_a;
    late |= sixteen; /* fewer than 16 more can carry out only once */
  }
  LGN_CARRY(tally->planes + 4, late, largest >> 4);
  tally->planes[0] = ones, tally->planes[1] = twos, tally->planes[2] = fours, tally->planes[3] = eights;
  if (count) LGN_CARRY(tally->planes, slots[LGN_READ(*at)] ^ flip, largest);
}

/* Each sample's count, one bit position of every byte at a time: counts[s % 8][s / 8] is that of sample s. */
static void lgn_read_tally(const lgn_tally* tally, uint32_t bias, uint32_t counts[8][LGN_WORD_BYTES]) {
  lgn_word low_bits;
  uint8_t octets[LGN_WORD_BYTES];
  unsigned bit, first, plane, byte;
  memset(&low_bits, 1, sizeof low_bits);
  for (bit = 0; bit < 8; ++bit) {
    for (byte = 0; byte < LGN_WORD_BYTES; ++byte) counts[bit][byte] = bias;
    for (first = 0; first < 32 && tally->added >> first; first += 8) {
      lgn_word octet = (tally->planes[first] >> bit) & low_bits;
      for (plane = 1; plane < 8; ++plane)
        octet |= (lgn_word)(((tally->planes[first + plane] >> bit) & low_bits) << plane);
      memcpy(octets, &octet, sizeof octets);
      for (byte = 0; byte < LGN_WORD_BYTES; ++byte) counts[bit][byte] += (uint32_t)octets[byte] << first;
    }
  }
}

/* Writes such counts out in the order of the samples. */
static void lgn_spread(uint32_t counts[8][LGN_WORD_BYTES], size_t samples, uint32_t* to, size_t stride) {
  size_t byte, bit;
  for (byte = 0; byte < samples / 8; ++byte, to += 8 * stride) {
    to[0] = counts[0][byte], to[stride] = counts[1][byte];
    to[2 * stride] = counts[2][byte], to[3 * stride] = counts[3][byte];
    to[4 * stride] = counts[4][byte], to[5 * stride] = counts[5][byte];
    to[6 * stride] = counts[6][byte], to[7 * stride] = counts[7][byte];
  }
  for (bit = 0; bit < samples % 8; ++bit) to[bit * stride] = counts[bit][byte];
}

/* Runs up to LGN_WORD_BITS samples. `votes` is [samples][classes]; either output may be null. */
static void lgn_run_block(const lgn_program* program, lgn_word* slots, size_t samples, uint32_t* votes,
                          uint32_t* winners) {
  const lgn_index* at = program->operands;
  uint32_t counts[8][LGN_WORD_BYTES], most[8][LGN_WORD_BYTES] = {{0}}, best[8][LGN_WORD_BYTES] = {{0}}, current = 0;
  lgn_tally tally;
  size_t run, bit, byte;
  memset(&tally, 0, sizeof tally);
  for (run = 0; run < program->run_count; ++run) {
    const uint32_t code = LGN_READ(program->runs[2 * run]), count = LGN_READ(program->runs[2 * run + 1]);
    if (code < LGN_COUNT || code >= LGN_TABLE) {
      at = lgn_nodes_on_words(code, count, at, slots);
#ifdef LGN_DEFINE_WINDOW
    } else if (code == LGN_WINDOW) {
      at = lgn_window_on_words(program->runs + 2 * run + 2, count, at, slots);
      run += count;
#endif
    } else if (code < LGN_DOUBLE) {
      lgn_count(&tally, slots, at, count, code == LGN_COUNT_INVERTED);
      at += count;
    } else if (code == LGN_DOUBLE) {
      lgn_word moving, next;
      memset(&moving, 0, sizeof moving);
      for (bit = 0; bit < 32; ++bit) next = tally.planes[bit], tally.planes[bit] = moving, moving = next;
      tally.added *= 2;
    } else {
      lgn_read_tally(&tally, (uint32_t)LGN_READ(program->bias[current]), counts);
      for (bit = 0; bit < 8; ++bit) {
        for (byte = 0; byte < LGN_WORD_BYTES; ++byte) {
          const uint32_t now = counts[bit][byte], before = most[bit][byte], leader = best[bit][byte];
          const int leads = ((int32_t)now > (int32_t)before) | (current == 0);
          best[bit][byte] = leads ? current : leader;
          most[bit][byte] = leads ? now : before;
        }
      }
      if (votes) lgn_spread(counts, samples, votes + current, program->classes);
      memset(&tally, 0, sizeof tally);
      ++current;
    }
  }
  if (winners) lgn_spread(best, samples, winners, 1);
}
