/* Inputs that are rows of a table. Each cell becomes an unsigned key that rises with it, and each bit tests a range of
 * keys. Define first: lgn_value, lgn_key, lgn_key_of(value), lgn_is_missing(value), and lgn_column_index. */
typedef struct {
  lgn_key missing; /* the key of an empty cell */
  lgn_column_index index;
  uint8_t rising, ranges; /* its bits that have only a lowest key, then those that have a number of keys too */
} lgn_column;

typedef struct {
  size_t columns;
  const lgn_column *first, *end; /* those that are read */
  const lgn_key* limits;
} lgn_rows;
#define LGN_ROW_LENGTH format->columns

#define LGN_TEST_ROW(put)                                                                      \
  const lgn_key* limit = format->limits;                                                       \
  const lgn_column* column;                                                                    \
  for (column = format->first; column != format->end; ++column) {                              \
    const lgn_value value = row[LGN_READ(column->index)];                                      \
    const lgn_key key = lgn_is_missing(value) ? LGN_READ(column->missing) : lgn_key_of(value); \
    const lgn_key* end = limit + LGN_READ(column->rising);                                     \
    for (; limit != end; ++limit) put(key >= LGN_READ(*limit));                                \
    for (end += 2 * LGN_READ(column->ranges); limit != end; limit += 2)                        \
      put((lgn_key)(key - LGN_READ(limit[0])) < LGN_READ(limit[1]));                           \
  }
