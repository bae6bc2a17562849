/* Lookup tables of 3 to 6 inputs, for one sample and for a word of samples. */
#define LGN_HAS_TABLES

#define LGN_TABLE_CASES(each)       \
  switch (LGN_TABLE_INPUTS(code)) { \
    case 3:                         \
      each(3) break;                \
    case 4:                         \
      each(4) break;                \
    case 5:                         \
      each(5) break;                \
    default:                        \
      each(6)                       \
  }

#define LGN_CELL_BIT(inputs, i) (i < inputs ? (slots[LGN_READ(at[i])] & 1u) << i : 0)
#define LGN_LOOK_UP(inputs)                                                                            \
  for (; count; --count, at += LGN_TABLE_OPERANDS(inputs)) {                                           \
    const unsigned low = LGN_CELL_BIT(inputs, 0) | LGN_CELL_BIT(inputs, 1) | LGN_CELL_BIT(inputs, 2) | \
                         LGN_CELL_BIT(inputs, 3),                                                      \
                   high = LGN_CELL_BIT(inputs, 4) | LGN_CELL_BIT(inputs, 5);                           \
    slots[LGN_READ(at[inputs])] = (uint8_t)(LGN_READ(at[inputs + 1 + (high >> 4)]) >> low);            \
  }

static const lgn_index* lgn_tables_on_bytes(uint32_t code, uint32_t count, const lgn_index* at, uint8_t* slots) {
  LGN_TABLE_CASES(LGN_LOOK_UP)
  return at;
}

/* Four entries are a function of the first two inputs, so all 16 of those are computed once. The other inputs choose
 * among them. */
#define LGN_CHOOSE(input, low, high) ((low) ^ (((low) ^ (high)) & slots[LGN_READ(at[input])]))
#define LGN_EIGHT_ENTRIES(entries) LGN_CHOOSE(2, of_two[(entries) & 15], of_two[(entries) >> 4 & 15])
#define LGN_SLICED(inputs)                                                                                      \
  for (; count; --count, at += LGN_TABLE_OPERANDS(inputs)) {                                                    \
    const lgn_word a = slots[LGN_READ(at[0])], b = slots[LGN_READ(at[1])];                                      \
    lgn_word parts[4];                                                                                          \
    int i;                                                                                                      \
    of_two[1] = (lgn_word) ~(a | b), of_two[2] = (lgn_word)(a & ~b), of_two[3] = (lgn_word)~b;                  \
    of_two[4] = (lgn_word)(b & ~a), of_two[5] = (lgn_word)~a, of_two[6] = a ^ b;                                \
    of_two[7] = (lgn_word) ~(a & b), of_two[8] = a & b, of_two[9] = (lgn_word) ~(a ^ b), of_two[10] = a;        \
    of_two[11] = (lgn_word)(a | ~b), of_two[12] = b, of_two[13] = (lgn_word)(b | ~a), of_two[14] = a | b;       \
    for (i = 0; i < LGN_TABLE_OPERANDS(inputs) - inputs - 1; ++i) {                                             \
      const unsigned entries = LGN_READ(at[inputs + 1 + i]);                                                    \
      const lgn_word low = LGN_EIGHT_ENTRIES(entries), high = LGN_EIGHT_ENTRIES(entries >> 8);                  \
      parts[i] = low;                                                                                           \
      if (inputs > 3) parts[i] = LGN_CHOOSE(3, low, high);                                                      \
    }                                                                                                           \
    if (inputs > 4) parts[0] = LGN_CHOOSE(4, parts[0], parts[1]);                                               \
    if (inputs > 5) parts[2] = LGN_CHOOSE(4, parts[2], parts[3]), parts[0] = LGN_CHOOSE(5, parts[0], parts[2]); \
    slots[LGN_READ(at[inputs])] = parts[0];                                                                     \
  }

static const lgn_index* lgn_tables_on_words(uint32_t code, uint32_t count, const lgn_index* at, lgn_word* slots) {
  lgn_word of_two[16];
  memset(&of_two[0], 0, sizeof(lgn_word));
  memset(&of_two[15], 0xff, sizeof(lgn_word));
  LGN_TABLE_CASES(LGN_SLICED)
  return at;
}
