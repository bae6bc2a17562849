/* Inputs that are windows of readings. Include features.h first, and define LGN_RECORD_BYTES and LGN_HAS_RANGES.
 *
 * After its three bytes, a feature's record has the number of its bits that have only a lowest key, and those keys.
 * Under LGN_HAS_RANGES, the same follows for the bits that have a number of keys too. A key takes as many bytes as the
 * high four bits of the record's first byte say, the highest first. */
typedef struct {
  uint8_t records[LGN_RECORD_BYTES];
} lgn_rows;
typedef int16_t lgn_value;
#define LGN_ROW_LENGTH (LGN_READINGS * LGN_CHANNELS)

LGN_INLINE uint32_t lgn_next_key(const uint8_t** at, unsigned width) {
  uint32_t key = 0;
  do {
    key = key << 8 | LGN_READ(**at), ++*at;
    LGN_SETTLE(*at);
    LGN_SETTLE(width);
  } while (--width);
  return key;
}

#define LGN_TEST_ROW(put)                                                                       \
  int16_t means[LGN_CHANNELS];                                                                  \
  const uint8_t* at = format->records;                                                          \
  do {                                                                                          \
    const uint32_t key = lgn_feature(at, row, means);                                           \
    const unsigned width = LGN_READ(at[0]) >> 4;                                                \
    unsigned left = LGN_READ(at[3]);                                                            \
    for (at += 4; left; --left) put(key >= lgn_next_key(&at, width));                           \
    for (left = LGN_HAS_RANGES ? lgn_next_key(&at, 1) : 0; left; --left) {                      \
      const uint32_t lowest = lgn_next_key(&at, width);                                         \
      put(key - lowest < lgn_next_key(&at, width));                                             \
    }                                                                                           \
  } while (at != format->records + LGN_RECORD_BYTES);
