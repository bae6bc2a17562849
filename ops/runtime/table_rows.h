/* Inputs that are rows of a table. Define first: lgn_value, and LGN_IS_MISSING(value).
 * A cell becomes a byte: the number of thresholds below it, or its category. Each bit tests a range of that byte. */
enum { LGN_UNSEEN = 254 };

typedef struct {
  uint8_t is_category, size, missing, bits; /* size counts its categories or its thresholds */
} lgn_column;

typedef struct {
  size_t columns;
  const lgn_column* column;
  const lgn_value* thresholds;
  const uint8_t* ranges; /* per bit, the lowest and the highest byte that set it */
} lgn_table_rows;

/* Writes one sample into bit `bit` of every `stride`-th byte. Bit 0 clears the others. */
static void lgn_load_sample(const lgn_table_rows* format, const lgn_value* row, uint8_t* slot, size_t stride,
                            unsigned bit) {
  const lgn_value* thresholds = format->thresholds;
  const uint8_t* range = format->ranges;
  size_t index;
  for (index = 0; index < format->columns; ++index) {
    const lgn_column column = format->column[index];
    const lgn_value value = row[index];
    unsigned byte = 0, i;
    if (column.is_category) {
      byte = value >= 0 && value < column.size ? (unsigned)value : (unsigned)LGN_UNSEEN;
    } else {
      for (i = 0; i < column.size; ++i) byte += value > *thresholds++;
    }
    if (LGN_IS_MISSING(value)) byte = column.missing;
    for (i = 0; i < column.bits; ++i, range += 2, slot += stride)
      *slot = (uint8_t)((bit ? *slot : 0) | ((byte >= range[0]) & (byte <= range[1])) << bit);
  }
}

static void lgn_load_one(const lgn_table_rows* format, const lgn_value* row, uint8_t* slots) {
  lgn_load_sample(format, row, slots, 1, 0);
}

static void lgn_load_block(const lgn_table_rows* format, const lgn_value* rows, size_t samples, lgn_word* slots) {
  size_t sample;
  for (sample = 0; sample < samples; ++sample)
    lgn_load_sample(format, rows + sample * format->columns, (uint8_t*)slots + sample / 8, LGN_WORD_BYTES, sample % 8);
}
