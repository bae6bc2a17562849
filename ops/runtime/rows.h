/* Turns samples into input bits, by the LGN_TEST_ROW of table_rows.h or of sensor_rows.h. */
#define LGN_PUT_BYTE(passes) *slot++ = (passes)
LGN_APART static void lgn_load_one(const lgn_rows* format, const lgn_value* row, uint8_t* slot){LGN_TEST_ROW(LGN_PUT_BYTE)}
#ifdef LGN_WORD_BITS
/* Bit 0 clears the others. */
#define LGN_PUT_BIT(passes) *slot = (uint8_t)((bit ? *slot : 0) | (passes) << bit), slot += LGN_WORD_BYTES
static void lgn_load_block(const lgn_rows* format, const lgn_value* row, size_t samples, lgn_word* slots) {
  size_t sample;
  for (sample = 0; sample < samples; ++sample, row += LGN_ROW_LENGTH) {
    uint8_t* slot = (uint8_t*)slots + sample / 8;
    const unsigned bit = sample % 8;
    LGN_TEST_ROW(LGN_PUT_BIT)
  }
}
#endif
